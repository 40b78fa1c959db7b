// The initializers, which draw their numbers on the tensor's device.
#include "primitiv/train/initializers.h"

#include <cmath>

#include "primitiv/base/require.h"
#include "primitiv/tensor/device.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::initializers {

namespace {

/// The inputs plus the outputs that a weight connects.
double matrix_fan(const char *name, const Shape &s) {
  PRIMITIV_REQUIRE(s.is_matrix(), "{}: the tensor must have at most 2 dims, got {}", name, s.to_string());
  return static_cast<double>(s[0]) + s[1];
}

double kernel_fan(const char *name, const Shape &s) {
  PRIMITIV_REQUIRE(s.depth() <= 4, "{}: the tensor must have at most 4 dims, got {}", name, s.to_string());
  return static_cast<double>(s[0]) * s[1] * (static_cast<double>(s[2]) + s[3]);
}

void xavier_uniform(Tensor &x, float scale, double fan) {
  const auto bound = static_cast<float>(scale * std::sqrt(6 / fan));
  Uniform(-bound, bound).apply(x);
}

void xavier_normal(Tensor &x, float scale, double fan) {
  Normal(0, static_cast<float>(scale * std::sqrt(2 / fan))).apply(x);
}

}  // namespace

void Constant::apply(Tensor &x) const { x.reset(k_); }

void Uniform::apply(Tensor &x) const { x = x.device().random_uniform(x.shape(), lower_, upper_); }

void Normal::apply(Tensor &x) const { x = x.device().random_normal(x.shape(), mean_, sd_); }

void Identity::apply(Tensor &x) const {
  const Shape s = x.shape();
  PRIMITIV_REQUIRE(s.is_matrix() && s[0] == s[1], "Identity: the tensor must be a square matrix, got {}",
                   s.to_string());
  x = ops::expand(x.device().identity(s[0]), s);
}

void XavierUniform::apply(Tensor &x) const { xavier_uniform(x, scale_, matrix_fan("XavierUniform", x.shape())); }

void XavierNormal::apply(Tensor &x) const { xavier_normal(x, scale_, matrix_fan("XavierNormal", x.shape())); }

void XavierUniformConv2D::apply(Tensor &x) const {
  xavier_uniform(x, scale_, kernel_fan("XavierUniformConv2D", x.shape()));
}

void XavierNormalConv2D::apply(Tensor &x) const {
  xavier_normal(x, scale_, kernel_fan("XavierNormalConv2D", x.shape()));
}

}  // namespace primitiv::initializers
