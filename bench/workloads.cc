#include "bench/workloads.h"

#include "bench/models/families.h"

namespace bench {
namespace {

template <typename Base>
std::vector<Definition<Base>> joined(std::initializer_list<std::vector<Definition<Base>>> families) {
  std::vector<Definition<Base>> all;
  for (const auto &family : families) all.insert(all.end(), family.begin(), family.end());
  return all;
}

}  // namespace

Sizes Sizes::with(const Sizes &others) const {
  const auto either = [](u32 own, u32 other) { return own > 0 && other > 0 ? other : own; };
  return {either(width, others.width), either(batch, others.batch), either(length, others.length)};
}

const std::vector<Definition<Workload>> &workloads() {
  static const auto all = joined({perceptron_workloads(), classifier_workloads(), image_to_image_workloads(),
                                  recurrent_workloads(), transformer_workloads(), llama_workloads(), expert_workloads(),
                                  lookup_workloads(), dynamic_workloads(), untuned_workloads()});
  return all;
}

const std::vector<Definition<Generator>> &generators() {
  static const auto all = joined({transformer_generators(), llama_generators()});
  return all;
}

std::unique_ptr<Workload> make_workload(const std::string &name, Sizes sizes, bool on_cpu) {
  const Definition<Workload> *definition = find(workloads(), name);
  if (definition == nullptr) PRIMITIV_THROW_ERROR("unknown workload: " << name);
  return definition->make_with(sizes, on_cpu);
}

}  // namespace bench
