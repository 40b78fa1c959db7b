// The usual first values of parameters. Random ones draw from the tensor's device.
#pragma once

#include "primitiv/model/initializer.h"

/// The usual rules for the first values of parameters.
namespace primitiv::initializers {

/// Fills a tensor with one number.
class PRIMITIV_API Constant : public Initializer {
 public:
  /// Every element will be `k`.
  explicit Constant(float k) : k_(k) {}
  void apply(Tensor &x) const override;

 private:
  float k_;
};

/// Draws each element from a uniform distribution.
class PRIMITIV_API Uniform : public Initializer {
 public:
  /// The range is (lower, upper]. `apply` throws if upper < lower.
  Uniform(float lower, float upper) : lower_(lower), upper_(upper) {}
  void apply(Tensor &x) const override;

 private:
  float lower_, upper_;
};

/// Draws each element from a Gaussian distribution.
class PRIMITIV_API Normal : public Initializer {
 public:
  /// With that mean and standard deviation. `apply` throws unless sd > 0.
  Normal(float mean, float sd) : mean_(mean), sd_(sd) {}
  void apply(Tensor &x) const override;

 private:
  float mean_, sd_;
};

/// The unit matrix. `apply` throws unless the tensor is a square matrix.
class PRIMITIV_API Identity : public Initializer {
 public:
  Identity() = default;
  void apply(Tensor &x) const override;
};

/// Uniform within scale * sqrt(6 / (rows + columns)) of 0. `apply` throws beyond two dims.
class PRIMITIV_API XavierUniform : public Initializer {
 public:
  /// `scale` multiplies the bound, as PyTorch's gain does.
  XavierUniform(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

/// Gaussian around 0 with sd = scale * sqrt(2 / (rows + columns)). `apply` throws beyond two dims.
class PRIMITIV_API XavierNormal : public Initializer {
 public:
  /// `scale` multiplies the standard deviation, as PyTorch's gain does.
  XavierNormal(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

/// XavierUniform for kernels [K0, K1, C, M], with K0 * K1 * (C + M) for the sum. `apply` throws beyond four dims.
class PRIMITIV_API XavierUniformConv2D : public Initializer {
 public:
  /// `scale` multiplies the bound, as PyTorch's gain does.
  XavierUniformConv2D(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

/// XavierNormal for kernels [K0, K1, C, M], with K0 * K1 * (C + M) for the sum. `apply` throws beyond four dims.
class PRIMITIV_API XavierNormalConv2D : public Initializer {
 public:
  /// `scale` multiplies the standard deviation, as PyTorch's gain does.
  XavierNormalConv2D(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

}  // namespace primitiv::initializers
