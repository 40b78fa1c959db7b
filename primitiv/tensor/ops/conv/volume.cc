#include "primitiv/tensor/ops/conv/volume.h"

namespace primitiv::ops {
namespace {

using plan::Window;

/// Where a tap reads for each output of the third dim. In the padding that is an index out of range, which reads 0.
Tensor indices_read_by(u32 tap, const Window &depth, Device &device) {
  std::vector<u32> read(depth.output);
  for (u32 i = 0; i < read.size(); ++i)
    read[i] = std::min(depth.origin + i * depth.stride + tap * depth.step, depth.input);
  return indices(device, {1, 1, depth.output}, read);
}

/// The outputs of the third dim as samples, and back.
Tensor depth_to_batch(const Tensor &x, const Window &depth) {
  const Shape shape = x.shape();
  return reshape(swap_axes(x, 2, 3), Shape({shape[0], shape[1], shape[3]}, depth.output * shape.batch()));
}
Tensor batch_to_depth(const Tensor &x, const Window &depth) {
  const Shape shape = x.shape().resize_batch(x.shape().batch() / depth.output);
  return swap_axes(reshape(x, shape.resize_dim(3, depth.output)), 2, 3);
}

Tensor planes_read_by(u32 tap, const Tensor &x, const Window &depth) {
  return depth_to_batch(gather(x, indices_read_by(tap, depth, x.device()), 2), depth);
}

Tensor kernels_of(u32 tap, const Tensor &w) { return swap_axes(swap_axes(slice(w, 2, tap, tap + 1), 2, 3), 3, 4); }

}  // namespace

Tensor VolumeConvolution::forward(const Tensor &x, const Tensor &w) const {
  if (!depth) return planes.forward(x, w);
  Tensor total;
  for (u32 tap = 0; tap < depth->taps; ++tap) {
    const Tensor term = planes.forward(planes_read_by(tap, x, *depth), kernels_of(tap, w));
    total = total.valid() ? add(total, term) : term;
  }
  return batch_to_depth(total, *depth);
}

Tensor VolumeConvolution::image_gradient(const Tensor &gy, const Tensor &w, Type type) const {
  if (!depth) return planes.image_gradient(gy, w, type);
  const Tensor outputs = depth_to_batch(gy, *depth);
  Tensor total;
  for (u32 tap = 0; tap < depth->taps; ++tap) {
    const Tensor term = batch_to_depth(planes.image_gradient(outputs, kernels_of(tap, w), Type::F32), *depth);
    if (!total.valid()) total = constant(gy.device(), term.shape().resize_dim(2, depth->input), 0);
    total = scatter_add(total, term, indices_read_by(tap, *depth, gy.device()), 2);
  }
  return total;
}

Tensor VolumeConvolution::kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const {
  if (!depth) return planes.kernel_gradient(x, compact(gy), shared);
  const Tensor outputs = depth_to_batch(gy, *depth);
  std::vector<Tensor> parts;
  for (u32 tap = 0; tap < depth->taps; ++tap) {
    const Tensor part = planes.kernel_gradient(planes_read_by(tap, x, *depth), outputs, true);
    parts.push_back(swap_axes(swap_axes(part, 3, 4), 2, 3));
  }
  return concat(parts, 2);
}

}  // namespace primitiv::ops
