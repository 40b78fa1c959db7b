// The way to add an operation of one's own.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "primitiv/tensor/tensor.h"

namespace primitiv {

/// The base of user-defined operations; see `Graph::add_operator`. One that has a single result, in the shape of its
/// first argument, overrides only `forward` and `backward`.
class PRIMITIV_API Operator {
 public:
  /// For `num_arguments`: any number of arguments, even none.
  static constexpr std::uint32_t ANY = 0xffffffff;
  /// For `num_arguments`: at least one argument.
  static constexpr std::uint32_t NONZERO = 0xfffffffe;

  Operator() = default;
  Operator(const Operator &) = delete;
  Operator &operator=(const Operator &) = delete;
  virtual ~Operator() = default;

  /// The name that errors, profiles and dumps show.
  virtual std::string name() const { return "Operator"; }
  /// How many arguments it takes: a count, ANY or NONZERO.
  virtual std::uint32_t num_arguments() const { return NONZERO; }
  /// How many results it has.
  virtual std::uint32_t num_returns() const { return 1; }
  /// If true, the results come from `get_inner_values` whenever one is read or passed to an operation, and
  /// `forward` is never called.
  virtual bool has_inner_values() const { return false; }
  /// The device of the results; null means the first argument's.
  virtual Device *get_device() const { return nullptr; }

  /// Assigns the shape of every result, or throws to refuse the arguments. The default gives the first argument's.
  virtual void forward_shape(const std::vector<const Shape *> &args, const std::vector<Shape *> &rets) const;
  /// Computes every result from the arguments, and assigns it to `rets`. The default throws.
  virtual void forward(const std::vector<const Tensor *> &args, const std::vector<Tensor *> &rets) const;
  /// The results of an operator that `has_inner_values`. The default throws.
  virtual std::vector<const Tensor *> get_inner_values() const;
  /// Adds the arguments' gradients into `args_g`. Every gradient has its value's shape, and is zero if none arrived.
  virtual void backward(const std::vector<const Tensor *> &args_v, const std::vector<const Tensor *> &rets_v,
                        const std::vector<const Tensor *> &rets_g, const std::vector<Tensor *> &args_g) const = 0;
};

}  // namespace primitiv
