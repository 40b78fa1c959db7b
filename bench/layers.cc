// These call the primitives that the gradient functions call, since a script cannot hand a layer its result's gradient.
#include "bench/layers.h"

#include <random>

#include "bench/report.h"
#include "bench/timing.h"
#include "primitiv/functions/windows.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/conv/convolution.h"

namespace bench {
namespace {

using namespace primitiv;
using ops::Type;

constexpr u32 IMAGES = 64;

/// An operand or a result, with the two axes on which it has samples, inputs or outputs, in that order.
struct Array {
  Shape shape;
  u32 axes[2];
};

/// y is the product of x and w. The gradient of either is a product of the other and y's gradient.
struct Layer {
  std::string name;
  Array x, w, y;
  double multiplications;
  std::optional<ops::Convolution> convolution = {};

  Tensor forward(const Tensor &xs, const Tensor &ws) const {
    return convolution ? convolution->forward(xs, ws) : ops::matmul(ws, xs);
  }
  Tensor input_gradient(const Tensor &gy, const Tensor &ws, Type type = Type::F32) const {
    return convolution ? convolution->image_gradient(gy, ws, type) : ops::matmul(ops::swap_axes(ws, 0, 1), gy);
  }
  Tensor weight_gradient(const Tensor &gy, const Tensor &xs) const {
    return convolution ? convolution->kernel_gradient(xs, gy, true) : ops::matmul(gy, ops::swap_axes(xs, 0, 1));
  }
};

Layer linear(u32 outputs, u32 tokens, u32 inputs) {
  return {fmt::format("linear-{}-{}-{}", outputs, tokens, inputs),
          {{inputs, tokens}, {1, 0}},
          {{outputs, inputs}, {1, 0}},
          {{outputs, tokens}, {1, 0}},
          1.0 * outputs * tokens * inputs};
}

Layer convolution(u32 side, u32 inputs, u32 outputs, u32 taps, u32 stride, u32 groups = 1) {
  const plan::Window window = detail::flipped(detail::window_over("conv2d", side, taps, taps / 2, stride, 1));
  const Shape w{taps, taps, inputs / groups, outputs};
  return {fmt::format("{}-{}-{}-{}-{}-{}", groups > 1 ? "depthwise" : "conv", side, inputs, outputs, taps, stride),
          {Shape({side, side, inputs}, IMAGES), {ops::BATCH, 2}},
          {w, {2, 3}},
          {Shape({window.output, window.output, outputs}, IMAGES), {ops::BATCH, 2}},
          1.0 * IMAGES * window.output * window.output * w.size(),
          ops::Convolution{2, {window, window}, groups}};
}

// Sizes are uniform in their logarithm. In every other layer they are multiples of 8.
std::vector<Layer> seeded_layers() {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto size = [&](double least, double most, u32 unit) {
    const double share = static_cast<double>(random()) / std::mt19937::max();
    return static_cast<u32>(least * std::pow(most / least, share)) / unit * unit;
  };
  std::vector<Layer> layers;
  for (u32 i = 0; i < 10; ++i) {
    const u32 unit = i % 2 == 0 ? 8 : 1;
    const u32 sides[] = {size(256, 8192, unit), size(256, 16384, unit), size(256, 8192, unit)};
    layers.push_back(linear(sides[0], sides[1], sides[2]));
    const u32 sizes[] = {size(7, 64, 1), size(24, 512, unit), size(24, 512, unit)};
    layers.push_back(
        convolution(sizes[0], sizes[1], sizes[2], std::array{3U, 1U, 3U, 5U, 3U}[i % 5], i % 3 == 2 ? 2 : 1));
  }
  return layers;
}

std::vector<Layer> layers_of(const std::string &list) {
  if (list == "seeded") return seeded_layers();
  if (list == "depthwise") return {convolution(56, 144, 144, 3, 1, 144)};
  if (list == "linear") {
    return {linear(2304, 8192, 768), linear(768, 8192, 3072), linear(50304, 8192, 768), linear(1024, 4096, 256),
            linear(4096, 4096, 4096)};
  }
  return {convolution(224, 3, 64, 7, 2),   convolution(56, 64, 64, 3, 1),   convolution(56, 64, 256, 1, 1),
          convolution(28, 256, 256, 3, 2), convolution(14, 256, 256, 3, 1), convolution(7, 512, 512, 3, 1)};
}

Tensor random_signs(Device &device, const Shape &shape) {
  return ops::sub(ops::mul(functions::random::bernoulli<Tensor>(shape, 0.5f, device), 2.0f), 1.0f);
}

/// Images are channels-last, as an earlier layer leaves them and as the peer has them.
struct Operands {
  Operands(const Layer &layer, Type type, const std::function<Tensor(const Shape &)> &draw) {
    const auto stored = [&](const Shape &shape, bool is_image) {
      const Tensor values = ops::cast(draw(shape), type);
      return is_image ? ops::channels_to_dim2(ops::resident(ops::channels_to_dim0(values))) : ops::resident(values);
    };
    x = stored(layer.x.shape, layer.convolution.has_value());
    w = stored(layer.w.shape, false);
    gy = stored(layer.y.shape, layer.convolution.has_value());
  }

  Tensor x, w, gy;
};

/// Freivalds's test. A result's sum over two axes, with random signs, is the product of such sums of its operands, and
/// that is small enough for Naive. With operands of 1 and -1 all of it is exact, so one wrong element shows.
void check(const Layer &layer, Device &device, Type type) {
  const auto [x, w, gy] = Operands(layer, type, [&](const Shape &shape) { return random_signs(device, shape); });
  const auto signs = [&](const Array &array, int i) {
    return random_signs(device, {ops::extent(array.shape, array.axes[i])});
  };
  const auto sum = [](const Tensor &values, u32 axis, const Tensor &weights) {
    return ops::sum(ops::mul(values, ops::reshape(weights, ops::resized({}, axis, weights.shape()[0]))), axis);
  };
  const std::unique_ptr<Device> naive = make_device("naive");
  const auto small = [&](const Tensor &values, u32 axis, const Tensor &weights) {
    const Tensor sums = sum(values, axis, weights);
    return naive->new_tensor_by_vector(sums.shape(), sums.to_vector());
  };
  const auto expect = [&](const char *what, const Tensor &actual, const Tensor &expected) {
    PRIMITIV_REQUIRE(actual.to_vector() == expected.to_vector(), "{}: {} differs from Naive's", layer.name, what);
  };
  const auto [x_samples, x_inputs] = layer.x.axes;
  const auto [w_inputs, w_outputs] = layer.w.axes;
  const auto [y_samples, y_outputs] = layer.y.axes;
  const Tensor samples = signs(layer.x, 0), inputs = signs(layer.x, 1), outputs = signs(layer.y, 1);
  // Groups cannot be summed over their channels, but they take little work.
  if (layer.convolution && layer.convolution->groups > 1) {
    const Tensor kernels = naive->copy_tensor(w);
    expect("the result", sum(layer.forward(x, w), y_samples, samples),
           layer.forward(small(x, x_samples, samples), kernels));
    expect("the input's gradient", sum(layer.input_gradient(gy, w), x_samples, samples),
           layer.input_gradient(small(gy, y_samples, samples), kernels));
    expect("the weight's gradient", layer.weight_gradient(gy, x),
           layer.weight_gradient(naive->copy_tensor(gy), naive->copy_tensor(x)));
    return;
  }
  expect("the result", sum(sum(layer.forward(x, w), y_samples, samples), y_outputs, outputs),
         layer.forward(small(x, x_samples, samples), small(w, w_outputs, outputs)));
  expect("the input's gradient", sum(sum(layer.input_gradient(gy, w), x_samples, samples), x_inputs, inputs),
         layer.input_gradient(small(gy, y_samples, samples), small(w, w_inputs, inputs)));
  expect("the weight's gradient", sum(sum(layer.weight_gradient(gy, x), w_inputs, inputs), w_outputs, outputs),
         layer.weight_gradient(small(gy, y_outputs, outputs), small(x, x_inputs, inputs)));
}

}  // namespace

void run_layers(const std::string &list, const TrainingOptions &options) {
  const std::unique_ptr<Device> device = open(options.device, options.precision);
  const Type type = options.precision == "bf16" ? Type::BF16 : Type::F32;
  for (const Layer &layer : layers_of(list)) {
    if (options.check) check(layer, *device, type);
    const Operands given(layer, type,
                         [&](const Shape &shape) { return functions::random::normal<Tensor>(shape, 0, 1, *device); });
    const auto step = [&] {
      const Tensor results[] = {ops::cast(layer.forward(given.x, given.w), type),
                                ops::cast(layer.input_gradient(given.gy, given.w, type), type),
                                ops::cast(layer.weight_gradient(given.gy, given.x), type)};
      detail::TensorInternals::runtime(*device)->flush();
    };
    const double us = median_microseconds(
        step, [&] { device->wait(); }, options.window);
    print({{"workload", layer.name},
           {"device", device->description()},
           {"precision", name_of(device->precision())},
           {"us", rounded(us)},
           {"tflops", rounded(6e-6 * layer.multiplications / us)}});
  }
}

}  // namespace bench
