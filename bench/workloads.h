// The list of the models that are timed. They are in models/, by family, and torch_models/ has the same for PyTorch.
#pragma once

#include <primitiv/primitiv.h>

#include <functional>

namespace bench {

using u32 = std::uint32_t;
using Ids = std::vector<u32>;

/// A size of 0 is not given, or is one that the workload does not have.
struct Sizes {
  u32 width = 0, batch = 0, length = 0;

  /// These sizes, with each replaced by the one in `others` if both have it.
  Sizes with(const Sizes &others) const;
};

/// A model that owns its layers, so that one line both makes a layer and adds it.
class Module : public primitiv::Model {
 protected:
  /// Takes a layer or a parameter, and names it by its number.
  template <typename Part>
  Part &own(Part part) {
    const auto owned = std::make_shared<Part>(std::move(part));
    add(std::to_string(parts_.size()), *owned);
    parts_.push_back(owned);
    return *owned;
  }

 private:
  std::vector<std::shared_ptr<void>> parts_;
};

/// A model that is trained, its optimizer and one batch of random data in host memory.
class Workload : public Module {
 public:
  explicit Workload(Sizes in_use) : sizes(in_use) {}

  /// Builds the graph of one step, copying the batch to the device.
  virtual primitiv::Node loss() = 0;
  virtual std::unique_ptr<primitiv::Optimizer> make_optimizer() const {
    return std::make_unique<primitiv::optimizers::SGD>(0.01f);
  }

  Sizes sizes;              ///< The lstm's length may be lowered between steps.
  bool recomputes = false;  ///< For gpt2: each block.
};

/// A language model that generates `sizes.length` tokens for each sample, with a key-value cache.
class Generator : public Module {
 public:
  explicit Generator(Sizes in_use) : sizes(in_use) {}

  /// The logits that follow one token of each sample. Position 0 starts new sequences.
  virtual primitiv::Tensor next_logits(const Ids &tokens, u32 position) = 0;

  Sizes sizes;
};

/// How to make a Workload or a Generator, and at which sizes.
template <typename Base>
struct Definition {
  std::string name;
  std::function<std::unique_ptr<Base>(Sizes)> make;  ///< On the default device.
  Sizes sizes;
  Sizes on_cpu = {};      ///< The sizes that differ on a CPU.
  Sizes checked = {};     ///< Those that differ in the comparison with Naive, which is slow.
  u32 warming_steps = 0;  ///< How many steps a GPU takes to meet all forms of a graph that changes.

  /// With the sizes in `asked`, and its own for the rest.
  std::unique_ptr<Base> make_with(const Sizes &asked, bool is_on_cpu) const {
    return make((is_on_cpu ? sizes.with(on_cpu) : sizes).with(asked));
  }
};

const std::vector<Definition<Workload>> &workloads();
const std::vector<Definition<Generator>> &generators();

/// Null if there is none of that name.
template <typename Base>
const Definition<Base> *find(const std::vector<Definition<Base>> &definitions, const std::string &name) {
  for (const Definition<Base> &definition : definitions) {
    if (definition.name == name) return &definition;
  }
  return nullptr;
}

/// On the default device. Throws if the name is unknown.
std::unique_ptr<Workload> make_workload(const std::string &name, Sizes sizes, bool on_cpu);

}  // namespace bench
