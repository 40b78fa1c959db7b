// Each group is a convolution of its own, unless it has one input channel. Then all together are a depthwise one.
#include "primitiv/tensor/ops/conv/grouped.h"

#include "primitiv/tensor/ops/conv/depthwise.h"
#include "primitiv/tensor/ops/matmul.h"

namespace primitiv::ops {
namespace {

/// Each channel as many times in a row as makes `channels` of them.
Tensor repeated(const Tensor &x, u32 channels) {
  const Shape shape = x.shape(), single({shape[0], shape[1], 1, shape[2]}, shape.batch());
  if (shape[2] == channels) return x;
  return reshape(expand(reshape(x, single), single.resize_dim(2, channels / shape[2])), shape.resize_dim(2, channels));
}

/// `convolve` of each group's images and of its share of `other` along `axis`, joined along `joined`.
template <typename Convolve>
Tensor by_group(u32 groups, const Tensor &images, const Tensor &other, u32 axis, u32 joined, const Convolve &convolve) {
  if (groups == 1) return convolve(images, other);
  std::vector<Tensor> parts;
  for (u32 group = 0; group < groups; ++group) {
    const auto share = [&](const Tensor &x, u32 along) {
      const u32 size = x.shape()[along] / groups;
      return slice(x, along, group * size, (group + 1) * size);
    };
    parts.push_back(convolve(share(images, 2), share(other, axis)));
  }
  return concat(parts, joined);
}

}  // namespace

Tensor GroupedConvolution::forward(const Tensor &x, const Tensor &w) const {
  if (groups > 1 && w.shape()[2] == 1) return convolve_depthwise(repeated(factor(x), w.shape()[3]), factor(w), windows);
  return by_group(groups, x, w, 3, 2, [&](const Tensor &a, const Tensor &b) { return convolve(a, b, windows); });
}

Tensor GroupedConvolution::image_gradient(const Tensor &gy, const Tensor &w, Type type) const {
  if (groups == 1 || w.shape()[2] > 1) {
    return by_group(groups, gy, w, 3, 2,
                    [&](const Tensor &a, const Tensor &b) { return convolve_image_gradient(a, b, windows, type); });
  }
  const u32 copies = w.shape()[3] / groups;
  Tensor all = depthwise_image_gradient(factor(gy), factor(w), windows, copies == 1 ? type : Type::F32);
  if (copies == 1) return all;
  const Shape shape = all.shape().resize_dim(2, groups);
  return reshape(sum(reshape(all, shape.resize_dim(2, copies).resize_dim(3, groups)), 2), shape);
}

Tensor GroupedConvolution::kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const {
  if (groups > 1 && x.shape()[2] == groups)
    return depthwise_kernel_gradient(repeated(factor(x), gy.shape()[2]), factor(gy), windows);
  return by_group(groups, x, gy, 2, 3,
                  [&](const Tensor &a, const Tensor &b) { return convolve_kernel_gradient(a, b, windows, shared); });
}

}  // namespace primitiv::ops
