// The usual first values of parameters. Random ones draw from the tensor's device.
#pragma once

#include "primitiv/model/initializer.h"

namespace primitiv::initializers {

/// Every element is `k`.
class Constant : public Initializer {
 public:
  explicit Constant(float k) : k_(k) {}
  void apply(Tensor &x) const override;

 private:
  float k_;
};

/// Uniform in (lower, upper]. `apply` throws if upper < lower.
class Uniform : public Initializer {
 public:
  Uniform(float lower, float upper) : lower_(lower), upper_(upper) {}
  void apply(Tensor &x) const override;

 private:
  float lower_, upper_;
};

/// Gaussian. `apply` throws unless sd > 0.
class Normal : public Initializer {
 public:
  Normal(float mean, float sd) : mean_(mean), sd_(sd) {}
  void apply(Tensor &x) const override;

 private:
  float mean_, sd_;
};

/// The unit matrix. `apply` throws unless the tensor is a square matrix.
class Identity : public Initializer {
 public:
  Identity() = default;
  void apply(Tensor &x) const override;
};

/// Uniform within scale * sqrt(6 / (rows + columns)) of 0. `apply` throws beyond two dims.
class XavierUniform : public Initializer {
 public:
  XavierUniform(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

/// Gaussian around 0 with sd = scale * sqrt(2 / (rows + columns)). `apply` throws beyond two dims.
class XavierNormal : public Initializer {
 public:
  XavierNormal(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

/// XavierUniform for kernels [K0, K1, C, M], with K0 * K1 * (C + M) for the sum. `apply` throws beyond four dims.
class XavierUniformConv2D : public Initializer {
 public:
  XavierUniformConv2D(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

/// XavierNormal for kernels, in the same way.
class XavierNormalConv2D : public Initializer {
 public:
  XavierNormalConv2D(float scale = 1) : scale_(scale) {}
  void apply(Tensor &x) const override;

 private:
  float scale_;
};

}  // namespace primitiv::initializers
