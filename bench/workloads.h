// The models that are timed, written as a user would write them. torch_models.py defines the same ones.
#pragma once

#include <primitiv/primitiv.h>

namespace bench {

using u32 = std::uint32_t;

/// 0 means the workload's own.
struct Sizes {
  u32 width = 0, batch = 0, length = 0;
};

/// A model, its optimizer and one batch of random data in host memory.
class Workload : public primitiv::Model {
 public:
  /// Builds the graph of one step, copying the batch to the device.
  virtual primitiv::Node loss() = 0;
  virtual std::unique_ptr<primitiv::Optimizer> make_optimizer() const {
    return std::make_unique<primitiv::optimizers::SGD>(0.01f);
  }

  /// Those in use. The lstm's length may be lowered between steps.
  Sizes sizes;
  bool recomputes = false;  ///< For gpt2: each block.
};

/// On the default device.
std::unique_ptr<Workload> make_workload(const std::string &name, Sizes sizes, bool on_cpu);

}  // namespace bench
