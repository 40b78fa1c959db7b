// The values that training changes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "primitiv/base/handle.h"
#include "primitiv/model/initializer.h"
#include "primitiv/tensor/device.h"
#include "primitiv/tensor/tensor.h"

namespace primitiv {

namespace detail {
struct AverageIdentity;
struct ParameterState;
struct StatisticsClaim;
}  // namespace detail

/// A trainable value, with its gradient and the statistics that optimizers keep about it. A default-constructed
/// parameter is invalid: all members but `valid`, `init`, `load` and those on freezing and layout then throw. An absent
/// or null device means the default one. Models, optimizers and graphs keep working with a parameter that is moved.
class PRIMITIV_API Parameter : public detail::HandleTarget {
 public:
  /// How PyTorch stores the value, for `nn::load_pytorch` and `nn::save_pytorch`.
  enum class Layout {
    UNSTATED,  ///< REVERSED, unless the name has "weight" in it and the entry's shape shows a MATRIX.
    REVERSED,  ///< As data and embeddings: [a, b, c] is {c, b, a}.
    MATRIX,    ///< [outputs, inputs] is {outputs, inputs}.
    KERNEL,    ///< [M, C, KH, KW] is {KW, KH, C, M}, flipped; likewise over one or three dims.
  };

  Parameter() = default;
  /// Makes a valid parameter as `init` does, with the same errors.
  Parameter(const Shape &shape, const std::vector<float> &value, Device *device = nullptr) {
    init(shape, value, device);
  }
  Parameter(const Shape &shape, const std::vector<float> &value, Device &device) { init(shape, value, device); }
  Parameter(const Shape &shape, const Initializer &initializer, Device *device = nullptr) {
    init(shape, initializer, device);
  }
  Parameter(const Shape &shape, const Initializer &initializer, Device &device) { init(shape, initializer, device); }
  Parameter(Parameter &&) noexcept = default;
  Parameter &operator=(Parameter &&) noexcept = default;
  ~Parameter();

  /// Sets the value, zeroes the gradient and drops the statistics. Throws, changing nothing, if the shape has a batch,
  /// if the value does not fit it, or within a `MovingAverage::Scope`.
  void init(const Shape &shape, const std::vector<float> &value, Device *device = nullptr);
  void init(const Shape &shape, const std::vector<float> &value, Device &device) { init(shape, value, &device); }
  void init(const Shape &shape, const Initializer &initializer, Device *device = nullptr);
  void init(const Shape &shape, const Initializer &initializer, Device &device) { init(shape, initializer, &device); }

  /// Whether it has a value, from `init` or `load`.
  bool valid() const { return value_.valid(); }
  /// The shape of the value and of the gradient. Its batch size is 1.
  Shape shape() const { return value().shape(); }
  /// The device that holds the value, the gradient and the statistics.
  Device &device() const { return value().device(); }
  /// The type of the value. The gradient and the statistics are always F32.
  ElementType type() const { return value().type(); }

  /// The value. A tensor that is assigned to it must have its shape, or the next use throws. To change the shape, call
  /// `init` or `load`.
  Tensor &value();
  const Tensor &value() const;
  /// The gradient, in the value's shape. Each backward pass adds to it.
  Tensor &gradient();
  const Tensor &gradient() const;
  /// Sets the gradient to zero.
  void reset_gradient();

  /// Adds a statistic of zeros, of any shape; throws if the name is taken.
  void add_stats(const std::string &name, const Shape &shape);
  /// Whether it has a statistic of that name.
  bool has_stats(const std::string &name) const;
  /// The statistic of that name. Throws std::out_of_range if there is none.
  Tensor &stats(const std::string &name);
  const Tensor &stats(const std::string &name) const;

  /// A frozen parameter gets no gradient and optimizers leave it alone. It is saved and loaded like any other.
  void set_frozen(bool frozen) { frozen_ = frozen; }
  /// Whether it is frozen. Running statistics, such as those of `nn::BatchNorm`, always are.
  bool frozen() const { return frozen_ || frozen_for_good_; }

  /// States how PyTorch stores the value. The layers of `nn` do so for their own parameters. The layout is kept through
  /// `init` and `load`, and is not saved.
  void set_pytorch_layout(Layout layout) { pytorch_layout_ = layout; }
  /// The layout that has been stated, or UNSTATED.
  Layout pytorch_layout() const { return pytorch_layout_; }

  /// Writes a safetensors file. Throws as `Model::save` does, and a file already at `path` then stays whole.
  void save(const std::string &path, bool with_stats = true) const;
  /// Takes shape, type, value and statistics from a parameter's file, or from any safetensors file of one array, and
  /// zeroes the gradient. Throws, changing nothing, if the file is damaged or of another kind.
  void load(const std::string &path, bool with_stats = true, Device *device = nullptr);
  void load(const std::string &path, bool with_stats, Device &device) { load(path, with_stats, &device); }

 private:
  friend struct detail::ParameterState;

  void check_valid() const;

  Tensor value_, gradient_;
  std::map<std::string, Tensor> stats_;
  Shape shape_;  ///< As of the last `init` or `load`.
  std::shared_ptr<const std::vector<detail::StatisticsClaim>> claims_;
  bool awaits_load_ = false, has_loaded_stats_ = false;

  std::vector<std::weak_ptr<const detail::AverageIdentity>> averages_;
  std::vector<Tensor> displaced_values_;  ///< One for each open `MovingAverage::Scope`. The first is the trained one.
  std::optional<float> lora_alpha_;
  Layout pytorch_layout_ = Layout::UNSTATED;
  bool frozen_ = false, frozen_for_good_ = false, has_fixed_shape_ = false;
  std::int8_t pytorch_axes_ = -1;
};

}  // namespace primitiv
