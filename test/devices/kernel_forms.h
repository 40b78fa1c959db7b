// Hands every form of kernel to a compiler for a GPU that this machine need not have.
#pragma once

#include "primitiv/devices/gpu/attention_launch.h"
#include "primitiv/devices/gpu/backend.h"
#include "primitiv/devices/gpu/matmul/trial.h"
#include "primitiv/functions/windows.h"
#include "primitiv/primitiv.h"
#include "primitiv/runtime/runtime.h"
#include "primitiv/tensor/ops/conv/convolution.h"
#include "test/devices/gpu_support.h"

namespace primitiv::test {

/// Throws if the source does not build. Several threads call it.
using Compile = std::function<void(const std::string &source, std::uint32_t registers)>;

/// A driver that compiles and does nothing else.
class OfflineDriver : public devices::gpu::Driver {
 public:
  using Handle = devices::gpu::Handle;
  using Location = devices::gpu::Location;

  OfflineDriver(const devices::gpu::Hardware &pretended, Compile compile)
      : Driver(pretended), compile_(std::move(compile)) {}

  Compiling compiling() const override { return {.threads = 16, .kernels = 1}; }
  std::unique_ptr<devices::gpu::Module> compile(const std::string &source, std::uint32_t registers) override {
    compile_(source, registers);
    return load("", registers);
  }
  std::unique_ptr<devices::gpu::Module> load(const std::string &, std::uint32_t) override {
    struct Module : devices::gpu::Module {
      devices::gpu::Kernel kernel(const std::string &, std::uint32_t) const override {
        return {std::make_shared<int>()};
      }
      std::string binary() const override { return ""; }
    };
    return std::make_unique<Module>();
  }
  Handle allocate(std::size_t) override { return std::make_shared<int>(); }
  Handle pin(std::size_t) override { return nullptr; }
  void upload(Location, std::span<const std::byte>, Handle &) override {}
  void write(Location, std::span<const std::byte>) override {}
  void read(Location, std::span<std::byte>, Handle *) override {}
  void launch(std::span<const devices::gpu::Launch>, Handle *) override {}
  void wait(const Handle &) override {}
  void finish() override {}
  void start_timing() override {}
  std::vector<devices::gpu::Interval> stop_timing() override { return {}; }

 private:
  Compile compile_;
};

inline devices::gpu::Hardware offline_gpu() {
  devices::gpu::Hardware hardware;
  hardware.name = hardware.identity = "an offline GPU";
  hardware.is_gpu = hardware.has_fma = true;
  hardware.units = 100;
  hardware.group_size = 256;
  hardware.local_bytes = 48 << 10;
  hardware.parameter_bytes = 1024;
  hardware.memory_bytes = hardware.largest_buffer_bytes = 1 << 30;
  return hardware;
}

/// A convolution of eight pixels over three dims, in eight groups of `width` channels.
inline plan::Product grouped_volumes(plan::Product::Form form, std::uint32_t width) {
  using Form = plan::Product::Form;
  const std::uint32_t pixels = 8, patch = 2 * width;
  const bool is_gradient = form == Form::KERNEL_GRADIENT || form == Form::PATCHES_AS_A;
  plan::Product p = is_gradient ? devices::gpu::matrix_product(patch, width, pixels, false, form == Form::PATCHES_AS_A)
                    : form == Form::CONVOLUTION ? devices::gpu::matrix_product(pixels, width, patch)
                                                : devices::gpu::matrix_product(width, pixels, patch, width > 1);
  p.form = form;
  p.batches[1] = 8;
  p.windows[0] = {pixels, pixels, 1, 0, 1, 1};
  p.windows[1] = plan::UNIT_WINDOW;
  p.windows[2] = {2, 1, 2, 0, 1, 1};
  p.channels = width;
  p.a.batch_strides[1] = p.b.batch_strides[1] = width;
  if (width == 1) p.a.leading = p.b.leading = 8;
  return p;
}

/// A step for each kernel that a tile has: every form and transpose, aligned and not.
inline std::vector<plan::ProductStep> kinds_of_step() {
  using devices::gpu::matrix_product;
  using devices::gpu::plain_step;
  using Form = plan::Product::Form;
  std::vector<plan::ProductStep> steps;
  for (const std::uint32_t side : {8, 7}) {
    for (const int flags : {0, 1, 2, 3})
      steps.push_back(plain_step(matrix_product(side, side, side, flags & 1, flags & 2)));
    for (const Form form : {Form::CONVOLUTION, Form::KERNEL_GRADIENT}) {
      plan::Product p = matrix_product(side, side, side);
      p.form = form;
      p.windows[0] = {side, side, 1, 0, 1, 1};
      p.windows[1] = p.windows[2] = plan::UNIT_WINDOW;
      p.channels = side;
      steps.push_back(plain_step(p));
    }
  }
  for (const int kind : {0, 1, 2}) {
    plan::Product p = matrix_product(8, 8, 8, kind == 0, kind == 2);
    p.form = kind == 2 ? Form::PATCHES_AS_A : Form::PATCHES_AS_B;
    p.windows[0] = {8, 8, 1, 0, 1, 1};
    p.windows[1] = p.windows[2] = plan::UNIT_WINDOW;
    p.channels = 8;
    steps.push_back(plain_step(p));
  }
  // Aligned lines that end within a vector.
  for (const int flags : {0, 3}) {
    plan::Product p = matrix_product(7, 7, 7, flags & 1, flags & 2);
    p.a.leading = p.b.leading = 8;
    steps.push_back(plain_step(p));
  }
  // Three dims in groups, planar and channels-last. The last two kinds are depthwise.
  for (const Form form : {Form::CONVOLUTION, Form::KERNEL_GRADIENT, Form::PATCHES_AS_B, Form::PATCHES_AS_A}) {
    steps.push_back(plain_step(grouped_volumes(form, 8)));
  }
  for (const Form form : {Form::PATCHES_AS_B, Form::PATCHES_AS_A})
    steps.push_back(plain_step(grouped_volumes(form, 1)));
  for (const int kind : {0, 1, 2}) {
    plan::Product p = matrix_product(64, 64, 64, kind == 1, kind == 2);
    p.form = kind == 2 ? Form::RAGGED_K : Form::RAGGED_N;
    p.batches[1] = 3;
    p.a.batch_strides[1] = kind == 2 ? 0 : 64 * 64;
    steps.push_back(plain_step(p));
  }
  for (const std::uint32_t rows : {1, 3}) steps.push_back(plain_step(matrix_product(rows, 1, 8, true)));
  steps.push_back(plain_step(matrix_product(3, 8, 8, false, true).transposed()));
  steps.push_back(plain_step(matrix_product(4, 8, 16)));
  steps.push_back(plain_step(matrix_product(4, 8, 16).transposed()));
  return steps;
}

/// The kinds of step that a tile can take.
inline std::vector<plan::ProductStep> kinds_of_step(const devices::gpu::Tile &tile) {
  std::vector<plan::ProductStep> steps = kinds_of_step();
  std::erase_if(steps, [&](const plan::ProductStep &step) { return !tile.can_run(step); });
  return steps;
}

/// A loop with one row, which copies 64 floats.
inline plan::Loop copying_row(plan::Address from, plan::Address to) {
  plan::Loop loop;
  loop.size = 64;
  loop.rows = plan::Rows{1, 64, 1, 1};
  loop.terms.push_back({.kind = plan::Term::Kind::LOAD, .slot = from.slot, .view = plan::View::dense(64, from.offset)});
  loop.stores.push_back({0, to.slot, plan::View::dense(64, to.offset)});
  loop.phases.push_back({{}, {}, {0}, {0}, {}});
  return loop;
}

struct TypedTile {
  devices::gpu::Tile tile;
  plan::Type a = plan::Type::F32, b = plan::Type::F32;

  plan::ProductStep typed(plan::ProductStep step) const {
    step.a_type = a;
    step.b_type = b;
    return step;
  }
  bool operator==(const TypedTile &) const = default;
};

/// The tiles of all precisions, those for 16-bit operands, and one tile for each of some other pairs of types.
inline std::vector<TypedTile> all_tiles(const devices::gpu::Hardware &hardware) {
  using enum plan::Type;
  std::vector<TypedTile> tiles;
  for (const Precision precision : {Precision::FP32, Precision::TF32X3, Precision::TF32}) {
    for (const devices::gpu::Tile &tile : tiles_for(hardware, precision)) {
      if (std::ranges::find(tiles, TypedTile{tile}) == tiles.end()) tiles.push_back({tile});
    }
  }
  for (const devices::gpu::Tile &tile : tiles_for(hardware, Precision::BF16, BF16, BF16)) {
    if (tile.is_tensor() || (tile.n == 1 && !tile.is_direct())) tiles.push_back({tile, BF16, BF16});
  }
  tiles.push_back({tiles_for(hardware, Precision::FP32, F16, F16).back(), F16, F16});
  tiles.push_back({tiles_for(hardware, Precision::FP32, F32, BF16).front(), F32, BF16});
  return tiles;
}

struct OfflineDevice : Device {
  OfflineDevice(const devices::gpu::Hardware &hardware, const Compile &compile)
      : Device(plan::make_runtime(devices::gpu::make_backend(std::make_unique<OfflineDriver>(hardware, compile)))) {}
  DeviceType type() const override { return DeviceType::OPENCL; }
};

/// Maps, rows, gathers, scatters, draws and tables. Returns the number of kernels.
inline std::uint64_t compile_loop_forms(const devices::gpu::Hardware &hardware, const Compile &compile) {
  namespace F = functions;
  OfflineDevice device(hardware, compile);
  Graph graph;
  const Graph::Scope scope(graph);
  const auto data = [&](const Shape &shape) { return device.new_tensor_by_vector(shape, Floats(shape.size())); };
  std::vector<Tensor> results{F::dropout(F::tanh(data({1024, 1024})), 0.5f, true), F::softmax(data({1000, 3}), 0),
                              F::max(data({5, 257, 2}), 1), F::sort(data({2099}), 0).values};
  for (const std::uint32_t size : {2, 300, 7, 9, 11}) results.push_back(F::exp(data({size})));
  for (const ElementType type : {ElementType::BF16, ElementType::F16, ElementType::U8}) {
    results.push_back(F::cast(data({1024, 1024}), type));
    device.wait();
    const Tensor narrow = results.back();
    results.insert(results.end(), {F::softmax(narrow, 0), F::sum(narrow, 1), F::exp(F::slice(narrow, 0, 1, 4))});
    const Tensor rows = ops::positions(device, {1, 1024}, 1);
    results.insert(results.end(), {ops::gather(narrow, rows, 1), ops::put(narrow, narrow, rows, 1),
                                   ops::scatter_add(data({1024, 9}), narrow, rows, 1)});
  }
  Parameter table({7, 3}, initializers::Constant(0), device);
  for (const bool deterministic : {false, true}) {
    device.set_deterministic(deterministic);
    F::pick(F::parameter<Node>(table), random_ids(300, 2, 3), 1).backward();
  }
  device.set_deterministic(false);
  results.push_back(F::scatter_add(data({64, 1024}), data({1, 1024}), 1, 9));
  results.push_back(F::scatter_add(data({1024, 1024}), data({1, 1024}), 1, 9));  // Large enough to add vectors.
  const Tensor targets = F::input_ids<Tensor>({1, 8192}, Ids(8192), device);
  for (int use = 0; use < 2; ++use) results.push_back(F::scatter_add(data({512, 8192}), targets, 1, 9));  // Sorted.
  device.wait();
  return device.statistics().kernels_compiled;
}

/// Depthwise convolutions and their gradients in each type, in vectors and not. Returns the number of their kernels.
inline std::uint64_t compile_depthwise_forms(const devices::gpu::Hardware &hardware, const Compile &compile) {
  using enum plan::Type;
  struct Form {
    plan::Type type;
    std::uint32_t channels, taps, stride, dilation;
  };
  std::atomic<std::uint64_t> count = 0;
  OfflineDevice device(hardware, [&](const std::string &source, std::uint32_t registers) {
    compile(source, registers);
    count += source.find("void depthwise(") != std::string::npos;
  });
  const Form forms[] = {
      {BF16, 8, 3, 1, 1}, {BF16, 8, 3, 2, 1}, {F32, 8, 3, 1, 1}, {F32, 8, 7, 1, 1}, {F16, 3, 5, 1, 2}};
  for (const Form &form : forms) {
    const auto data = [&](const Shape &shape) { return ops::dense(ops::constant(device, shape, 1, form.type)); };
    const plan::Window window = detail::window_over("", 16, form.taps, functions::SAME, form.stride, form.dilation);
    const ops::Convolution convolution{2, {window, window}, form.channels};
    const Tensor x = ops::channels_to_dim2(data({form.channels, 16, 16}));
    const Tensor w = data({form.taps, form.taps, 1, form.channels});
    const Tensor y = ops::cast(convolution.forward(x, w), form.type);
    const Tensor gradients[] = {convolution.image_gradient(y, w, form.type), convolution.kernel_gradient(x, y, true)};
    device.wait();
  }
  return count;
}

/// Attention and its gradient in each precision. Returns the number of kernels.
inline std::uint64_t compile_attention_forms(const devices::gpu::Hardware &hardware, const Compile &compile) {
  using namespace devices::gpu;
  Queue queue(std::make_unique<OfflineDriver>(hardware, compile));
  const bool takes_all = std::getenv("PRIMITIV_TEST_ALL_FORMS") != nullptr;
  queue.compiler.with_built_kernels([&] {
    std::vector<AttentionLaunch> made;
    for (const Precision precision : {Precision::FP32, Precision::TF32X3, Precision::TF32, Precision::BF16}) {
      if (!takes_all && precision == Precision::TF32X3) continue;
      for (const std::uint32_t width : {64, 128, 24, 256}) {
        if (!takes_all && width != (precision == Precision::BF16 ? 24 : 64)) continue;
        plan::Attention a{};
        a.has_mask = a.has_bias = a.drops = a.wants_bias_gradient = width == 24;
        a.is_packed = a.has_softcap = width == 24 && precision != Precision::BF16;
        a.mask_varies = {a.has_mask, a.is_packed};
        a.bias_varies = {a.has_bias, a.has_bias && !a.is_packed};
        a.type = precision == Precision::BF16 ? plan::Type::BF16 : plan::Type::F32;
        a.precision = precision;
        a.key_width = a.value_width = width;
        a.heads = a.key_heads = a.batch = width == 24 ? 1 : 8;
        a.queries = a.most_keys = 1024;
        if (!has_attention_kernels(hardware, a)) continue;
        for (const bool is_gradient : {false, true}) {
          a.is_gradient = is_gradient;
          made.emplace_back(queue, plan::AttentionStep{a, 0, {}, {}});
        }
      }
    }
    return made;
  });
  return queue.compiler.compilations();
}

/// Every tile. They share out the kinds of step, the modes of split-K, and launches of two steps, unless
/// PRIMITIV_TEST_ALL_FORMS gives each tile every kind. Returns the number of kernels.
inline std::uint64_t compile_product_forms(const devices::gpu::Hardware &hardware, const Compile &compile) {
  using namespace devices::gpu;
  Queue queue(std::make_unique<OfflineDriver>(hardware, compile));
  const std::vector<TypedTile> tiles = all_tiles(hardware);
  const bool takes_all = std::getenv("PRIMITIV_TEST_ALL_FORMS") != nullptr;
  const std::vector<ProductLaunch> launches = queue.compiler.with_built_kernels([&] {
    std::vector<ProductLaunch> made;
    for (std::size_t t = 0; t < tiles.size(); ++t) {
      const std::vector<plan::ProductStep> steps = kinds_of_step(tiles[t].tile);
      for (std::size_t s = 0; s < steps.size(); ++s) {
        if (!takes_all && s != t % steps.size()) continue;
        const auto split_k_mode =
            static_cast<SplitKMode>((s + t + t / 3) % (tiles[t].tile.supports_fixup(hardware) ? 3 : 2));
        const plan::ProductStep step = tiles[t].typed(steps[s]);
        made.emplace_back(queue, s == 0 ? ProductSteps{&step, &step} : ProductSteps{&step},
                          Setting{tiles[t].tile, 1, split_k_mode});
      }
    }
    const plan::ProductStep matrix_times_vector = plain_step(matrix_product(64, 1, 64));
    const plan::Loop prologue = copying_row({4}, {2});
    const auto is_vector = [](const TypedTile &typed) { return typed.tile.method == Tile::Method::GEMV; };
    made.emplace_back(queue, ProductSteps{&matrix_times_vector}, Setting{std::ranges::find_if(tiles, is_vector)->tile},
                      &prologue);
    return made;
  });
  for (const ProductLaunch &launch : launches)
    EXPECT_EQ(launch.obstacle(), "") << launch.setting().name() << ", case " << &launch - launches.data();
  return queue.compiler.compilations();
}

}  // namespace primitiv::test
