// The workloads of each file in this folder. Their models are written from the guide, as a user would write them.
#pragma once

#include "bench/workloads.h"

namespace bench {

std::vector<Definition<Workload>> perceptron_workloads();
std::vector<Definition<Workload>> classifier_workloads();
std::vector<Definition<Workload>> image_to_image_workloads();
std::vector<Definition<Workload>> recurrent_workloads();
std::vector<Definition<Workload>> transformer_workloads();
std::vector<Definition<Workload>> llama_workloads();
std::vector<Definition<Workload>> expert_workloads();
std::vector<Definition<Workload>> lookup_workloads();
std::vector<Definition<Workload>> dynamic_workloads();
std::vector<Definition<Workload>> untuned_workloads();

std::vector<Definition<Generator>> transformer_generators();
std::vector<Definition<Generator>> llama_generators();

}  // namespace bench
