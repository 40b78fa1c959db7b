// The GPU back end's product kernels, the choice among them, and the tuner.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <cmath>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <set>

#include "primitiv/devices/gpu/matmul/choice.h"
#include "primitiv/devices/gpu/matmul/cost_model.h"
#include "primitiv/devices/gpu/matmul/source.h"
#include "primitiv/devices/gpu/matmul/trial.h"
#include "primitiv/primitiv.h"
#include "primitiv/tensor/ops/ops.h"
#include "test/devices/kernel_forms.h"

namespace primitiv::devices::gpu {
namespace {

namespace F = functions;
using Policy = ProductChooser::Policy;
using test::Floats;
using test::kinds_of_step;
using GpuProducts = test::WithDriver;

/// Sums of these are exact in any order and precision.
Floats small_integers(std::size_t count, u32 seed) {
  Floats values = test::random_floats(count, seed, -2, 3);
  for (float &value : values) value = std::floor(value);
  return values;
}

/// The value of `function` of two parameters, and their gradients, must be Naive's.
void expect_like_naive(Device &device, const Shape &x_shape, const Shape &w_shape,
                       const std::function<Node(Node, Node)> &function) {
  const auto run = [&](Device &on) {
    Graph graph;
    Graph::set_default(graph);
    Device::set_default(on);
    const Shape flat({x_shape.volume(), x_shape.batch()});
    Parameter x(flat, small_integers(flat.size(), 1)), w(w_shape, small_integers(w_shape.size(), 2));
    x.reset_gradient();
    w.reset_gradient();
    std::vector<u32> columns(x_shape.batch());
    std::iota(columns.begin(), columns.end(), 0);
    const Node y = function(F::reshape(F::pick(F::parameter<Node>(x), columns, 1), x_shape), F::parameter<Node>(w));
    (y * F::input<Node>(y.shape(), small_integers(y.shape().size(), 3))).backward();
    return std::vector<Floats>{y.to_vector(), x.gradient().to_vector(), w.gradient().to_vector()};
  };
  const std::vector<Floats> expected = run(test::shared_device("naive")), actual = run(device);
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(test::near(actual[i], expected[i], 0)) << "result " << i;
}

void expect_layers_like_naive(Device &device) {
  expect_like_naive(device, Shape({67}, 21), {35, 67},
                    [](const Node &x, const Node &w) { return F::relu(F::matmul(w, x) + 1); });
  expect_like_naive(device, Shape({9, 7, 3}, 2), {3, 2, 3, 5},
                    [](const Node &x, const Node &w) { return F::conv2d(x, w, 2, 0, 1, 1, 2, 1); });
}

/// Each tile takes every `shares`-th kind of step. Those of a single work-item take them all.
void expect_exact(const Hardware &hardware, const std::vector<test::TypedTile> &tiles, std::size_t shares,
                  std::size_t first_tile = 0, std::size_t tile_stride = 1) {
  Queue queue(make_driver(hardware));
  std::vector<std::pair<plan::ProductStep, Setting>> cases;
  for (std::size_t t = first_tile; t < tiles.size(); t += tile_stride) {
    const Tile &tile = tiles[t].tile;
    const std::vector<plan::ProductStep> steps = kinds_of_step(tile);
    for (std::size_t s = 0; s < steps.size(); ++s) {
      if (tile.method != Tile::Method::SERIAL && s % shares != t % std::min(shares, steps.size())) continue;
      const auto split_k_mode = static_cast<SplitKMode>((s + t + t / 2) % (tile.supports_fixup(hardware) ? 3 : 2));
      const Setting setting{tile, split_k_mode == SplitKMode::NONE ? 1U : 2U, split_k_mode};
      cases.emplace_back(small_example(tiles[t].typed(steps[s]), setting), setting);
    }
  }
  const std::vector<ProductLaunch> launches = queue.compiler.with_built_kernels([&] {
    std::vector<ProductLaunch> all;
    all.reserve(cases.size());
    for (const auto &[example, setting] : cases) all.emplace_back(queue, ProductSteps{&example}, setting);
    return all;
  });
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Trial trial(queue, cases[i].first, Trial::Data::EXACT);
    EXPECT_TRUE(trial.is_correct(cases[i].second)) << cases[i].second.name() << ", case " << i;
    EXPECT_TRUE(trial.is_correct_without_epilogue(launches[i])) << cases[i].second.name() << ", case " << i;
  }
}

// A GPU has hundreds of these kernels to compile, so they come in parts that processes can share.
constexpr std::size_t TILE_PARTS = 8;
struct GpuTiles : test::WithDriver, ::testing::WithParamInterface<std::size_t> {};
INSTANTIATE_TEST_SUITE_P(, GpuTiles, ::testing::Range(std::size_t{0}, TILE_PARTS));

TEST_P(GpuTiles, AreExact) {
  std::vector<test::TypedTile> tiles;
  if (hardware.dialect == Dialect::OPENCL)
    tiles = {{serial_tile()}, {serial_tile(), plan::Type::BF16, plan::Type::F16}};
  std::ranges::copy(test::all_tiles(as_gpu(1024)), std::back_inserter(tiles));
  // A CPU driver takes seconds to build a tiled kernel, so there the tiles share out the kinds of step.
  expect_exact(hardware, tiles, hardware.serial ? tiles.size() - 2 : 1, GetParam(), TILE_PARTS);
}

TEST_F(GpuProducts, HoppersKernelIsExactWithPlainInstructions) {
  if (!hardware.serial || hardware.local_bytes < 227 << 10) GTEST_SKIP() << "needs a CPU driver's large local memory";
  Hardware hopper = as_gpu();
  hopper.wgmma = true;
  // `./run check-all kernel-forms` takes four tiles of each type, with every kind of step.
  const bool takes_all = std::getenv("PRIMITIV_TEST_ALL_FORMS") != nullptr;
  std::vector<test::TypedTile> tiles;
  for (const plan::Type type : {plan::Type::BF16, plan::Type::F32}) {
    std::vector<Tile> own = tiles_for(hopper, Precision::TF32, type, type);
    std::erase_if(own, [](const Tile &tile) { return !tile.is_wgmma() || tile.m > 128; });
    ASSERT_GE(own.size(), 4U);
    for (std::size_t i = 0; i < (takes_all ? 4 : 1); ++i) tiles.push_back({own[i * own.size() / 4], type, type});
  }
  expect_exact(hardware, tiles, takes_all ? 1 : 5);
}

// Each group takes many tiles, whose numbers of steps differ, and its ring of stages goes round many times.
TEST_F(GpuProducts, TmaTilesAreExact) {
  if (!hardware.has_tma) GTEST_SKIP() << "needs TMA";
  Hardware few_units = hardware;
  few_units.units = 5;
  Queue queue(make_driver(few_units));
  u32 count = 0;
  for (const test::TypedTile &typed : test::all_tiles(hardware)) {
    if (!typed.tile.uses_tma()) continue;
    const bool any_layout = typed.tile.takes_16_bits();
    plan::Product p = matrix_product(603, 705, 413, !any_layout || count % 2 == 0, any_layout && count % 3 == 0);
    p.a.leading = p.b.leading = 712;
    Trial trial(queue, typed.typed(plain_step(p)), Trial::Data::EXACT);
    EXPECT_TRUE(trial.is_correct({typed.tile})) << Setting{typed.tile}.name();
    EXPECT_TRUE(trial.is_correct({typed.tile, 3, SplitKMode::PARALLEL})) << Setting{typed.tile}.name();
    ++count;
  }
  EXPECT_GE(count, 6U);
}

TEST_F(GpuProducts, LargeTf32OperandsAreLaidAlongK) {
  if (!hardware.has_tma) GTEST_SKIP() << "needs TMA";
  const auto device = open(hardware);
  device->set_precision(Precision::TF32);
  const auto product = [](Device &on) {
    const Tensor a = on.new_tensor_by_vector({3100, 251}, small_integers(3100 * 251, 1));
    const Tensor b = on.new_tensor_by_vector({3104, 251}, small_integers(3104 * 251, 2));
    return F::matmul(a, F::transpose(b)).to_vector();
  };
  EXPECT_TRUE(test::near(product(*device), product(test::shared_device("eigen")), 0));
  EXPECT_GE(device->statistics().launches, 3U);
}

TEST_F(GpuProducts, MatrixTimesVectorsIsExact) {
  if (hardware.group_size < 256) GTEST_SKIP() << "the groups are too small";
  Queue queue(make_driver(hardware));
  std::vector<Tile> vectors = tiles_for(as_gpu(), Precision::FP32);
  std::erase_if(vectors, [](const Tile &tile) { return tile.method != Tile::Method::GEMV; });
  for (u32 kind = 0; kind < 6; ++kind) {
    const u32 odd = kind / 4;
    plan::ProductStep step = plain_step(matrix_product(40 + odd, kind % 3 == 2 ? 3 : 1, 2312 + odd, kind % 2 == 1));
    step.a_type = kind < 3 ? plan::Type::BF16 : plan::Type::F32;
    step.b_type = kind == 2 ? plan::Type::F32 : step.a_type;
    const Setting setting = rank_settings(as_gpu(), step, vectors)[0];
    EXPECT_TRUE(Trial(queue, step, Trial::Data::EXACT).is_correct(setting)) << kind;
  }
  const Hardware large = test::offline_gpu();
  const plan::ProductStep layer = plain_step(matrix_product(768, 1, 3072));
  EXPECT_EQ(rank_settings(large, layer, tiles_for(large, Precision::FP32))[0].tile.method, Tile::Method::GEMV);
}

TEST(GpuProductsOffline, ACompilerThatOverwritesFragmentsGetsNoTileThatHoldsThem) {
  Hardware hopper = test::offline_gpu();
  hopper.ptx = hopper.wgmma = hopper.has_tma = true;
  hopper.group_size = 1024;
  const auto has = [&](Tile::Method method) {
    return std::ranges::count(tiles_for(hopper, Precision::TF32), method, &Tile::method) > 0;
  };
  EXPECT_TRUE(has(Tile::Method::WGMMA32));
  hopper.overwrites_fragments = true;
  EXPECT_FALSE(has(Tile::Method::WGMMA32));
  EXPECT_TRUE(has(Tile::Method::TMA32));
}

TEST(GpuProductsOffline, AVerificationNeedsTheKernelThatItVerifies) {
  Hardware hopper = test::offline_gpu();
  hopper.ptx = hopper.wgmma = hopper.has_tma = true;
  hopper.group_size = 1024;
  for (const test::TypedTile &typed : test::all_tiles(hopper)) {
    const Setting setting{typed.tile, 2, SplitKMode::PARALLEL};
    for (const plan::ProductStep &kind : kinds_of_step(typed.tile)) {
      const plan::ProductStep step = typed.typed(kind);
      EXPECT_EQ(product_macros(hopper, small_example(step, setting), setting), product_macros(hopper, step, setting))
          << setting.name() << ", " << plan::title({.work = step, .name = ""});
    }
  }
}

// The second kernel is compiled for the real result's size, and may then read vectors.
TEST(GpuProductsOffline, AVerificationKeepsTheResultsSizeAligned) {
  Hardware hopper = test::offline_gpu();
  hopper.ptx = hopper.wgmma = hopper.has_tma = true;
  hopper.group_size = 1024;
  plan::Product odd_rows = matrix_product(650, 20, 2600);
  odd_rows.a.leading = 656;
  for (const test::TypedTile &typed : test::all_tiles(hopper)) {
    const plan::ProductStep example =
        small_example(typed.typed(plain_step(odd_rows)), {typed.tile, 2, SplitKMode::PARALLEL});
    EXPECT_EQ(example.epilogue.size % 4, 0U) << Setting{typed.tile}.name();
  }
}

TEST_F(GpuProducts, SizesAroundTileEdgesAndBatches) {
  Queue queue(make_driver(hardware));
  const Tile tile = tiles_for(as_gpu(), Precision::FP32)[0];
  for (const u32 extra : {0, 1, 2}) {
    plan::Product p = matrix_product(tile.m + 2 * extra - 1, tile.n + extra - 1, tile.k * (1 + 2 * extra) + extra - 1);
    p.batches[0] = 2;
    p.batches[1] = 1 + extra;
    p.a.batch_strides[0] = p.b.batch_strides[1] = 1;
    const Setting setting{tile, 1 + extra, SplitKMode::PARALLEL};
    EXPECT_TRUE(Trial(queue, plain_step(p, 1, 1), Trial::Data::EXACT).is_correct(setting)) << extra;
    EXPECT_ERROR(Trial(queue, plain_step(p), Trial::Data::EXACT).is_correct({tile, 7, SplitKMode::PARALLEL}), "empty");
  }
  EXPECT_TRUE(Trial(queue, plain_step(matrix_product(1, 1, 1), 1, 1), Trial::Data::EXACT)
                  .is_correct({tile, 1, SplitKMode::PARALLEL}));
}

TEST_F(GpuProducts, VerificationSeesAWrongKernel) {
  if (hardware.group_size < 32) GTEST_SKIP() << "the groups are too small";
  Queue queue(make_driver(hardware));
  // Its work-items cover only 8 of its 12 columns.
  const Setting faulty{{Tile::Method::PORTABLE, 128, 12, 4, 4, 8}};
  EXPECT_TRUE(Trial(queue, plain_step(matrix_product(8, 8, 8)), Trial::Data::EXACT).is_correct(faulty));
  EXPECT_FALSE(Trial(queue, plain_step(matrix_product(8, 9, 8)), Trial::Data::EXACT).is_correct(faulty));
}

TEST_F(GpuProducts, LayersAgreeWithNaive) { expect_layers_like_naive(*open(hardware)); }

TEST_F(GpuProducts, LayersAgreeWithNaiveInSmallGroups) { expect_layers_like_naive(*open(as_gpu(64, 16 << 10))); }

TEST_F(GpuProducts, LayersAgreeWithNaiveInGroupsOfOne) {
  if (hardware.dialect == Dialect::CUDA) GTEST_SKIP() << "no CUDA device has such a limit";
  expect_layers_like_naive(*open(as_gpu(1, 16 << 10)));
}

// Naive keeps its images planar, and rounds at the same places.
TEST_F(GpuProducts, ChannelsLastImagesAgreeWithNaive) {
  const auto device = open(as_gpu()), naive = make_device("naive");
  const auto run = [](Device &on) {
    on.set_precision(Precision::BF16);
    Device::set_default(on);
    Graph graph;
    const Graph::Scope scope(graph);
    std::deque<Parameter> parameters;
    const auto parameter = [&](const Shape &shape) {
      parameters.emplace_back(shape, small_integers(shape.size(), parameters.size())).reset_gradient();
      return F::parameter<Node>(parameters.back());
    };
    const Shape images({17, 19, 3}, 2);
    const Node x = parameter({17, 19, 3}) + F::input<Node>(images, small_integers(images.size(), 9));
    const Node wide = F::relu(F::conv2d(x, parameter({3, 5, 3, 33}), 1, 4, 2, 3, 1, 1));
    EXPECT_EQ(ops::is_channels_last(graph.forward(wide)), on.type() != DeviceType::NAIVE);
    const Node pooled = F::max_pool2d(wide, 3, 3, 1, 1, 2, 2);
    const Node strided = F::conv2d(wide, parameter({3, 3, 33, 40}), 1, 1, 2, 2, 1, 1);
    const Node both = F::concat({F::conv2d(pooled, parameter({1, 1, 33, 8}), 0, 0, 1, 1, 1, 1), strided}, 2);
    const Node y = F::cast(F::avg_pool2d(both, 1, 2, 0, 0, 1, 2), ElementType::F32);
    (y * F::input<Node>(y.shape(), small_integers(y.shape().size(), 8))).backward();
    std::vector<Floats> results{y.to_vector()};
    for (const Parameter &each : parameters) results.push_back(each.gradient().to_vector());
    return results;
  };
  const std::vector<Floats> expected = run(*naive), actual = run(*device);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(test::near(actual[i], expected[i], 0)) << i;
}

TEST_F(GpuProducts, ALongProductTakesSeveralLaunches) {
  Hardware slow = as_gpu();
  slow.units = slow.megahertz = 1;
  const auto device = open(slow);
  const Floats a = small_integers(700 * 300, 1), b = small_integers(300 * 400, 2);
  const auto product = [&](Device &on) {
    return F::matmul(on.new_tensor_by_vector({700, 300}, a), on.new_tensor_by_vector({300, 400}, b)).to_vector();
  };
  EXPECT_TRUE(test::near(product(*device), product(test::shared_device("naive")), 0));
  EXPECT_GE(device->statistics().launches, 3U);
}

TEST_F(GpuProducts, LayersAgreeWithNaiveOnClblast) {
  const auto device = make_device("clblast");
  EXPECT_NE(device->description().find("CLBlast"), std::string::npos);
  expect_layers_like_naive(*device);
  expect_like_naive(*device, Shape({5, 6}, 3), {6, 4}, [](const Node &x, const Node &w) {
    return F::matmul(F::matmul(x, w), F::transpose(F::matmul(x, w)));
  });
}

TEST_F(GpuProducts, SettingsObeyTheLimitsAndLeaveNoSplitEmpty) {
  Hardware large = hardware;
  large.serial = false;
  large.units = 132;
  for (const auto &[group_size, local_bytes] :
       {std::pair(1U, 0U), {64U, 16U << 10}, {256U, 32U << 10}, {1024U, 48U << 10}}) {
    large.group_size = group_size;
    large.local_bytes = local_bytes;
    large.ptx = group_size == 1024;
    for (const u32 k : {1U, 17U, 1300U, 1000003U}) {
      const auto ranked =
          rank_settings(large, plain_step(matrix_product(100, 20, k)), tiles_for(large, Precision::FP32));
      ASSERT_FALSE(ranked.empty());
      for (const Setting &setting : ranked) {
        EXPECT_LE(setting.tile.items(), group_size);
        EXPECT_LE(setting.tile.local_floats() * sizeof(float), local_bytes);
        EXPECT_FALSE(setting.tile.is_tensor());
        EXPECT_TRUE(large.ptx || (!setting.tile.is_async() && setting.split_k_mode != SplitKMode::FIXUP));
        EXPECT_LT((setting.splits - 1) * setting.k_per_split(k), k) << setting.name();
        EXPECT_GE(setting.splits * setting.k_per_split(k), k) << setting.name();
      }
      if (k > 2000) {
        EXPECT_GT(ranked[0].splits, 1U) << "a product of few tiles should fill the device";
      }
    }
  }
}

TEST_F(GpuProducts, TensorCoresServeOnlyWhereTheyExist) {
  const auto device = open(hardware);
  device->set_precision(Precision::TF32);
  EXPECT_EQ(device->precision(), hardware.ptx ? Precision::TF32 : Precision::FP32);
  if (!hardware.ptx) return;

  Queue queue(make_driver(hardware));
  ProductChooser chooser(queue, Policy::ESTIMATE);
  const auto error = [&](Precision precision) {
    plan::Product p = matrix_product(2048, 2048, 2048);
    p.precision = precision;
    const Setting setting = chooser.choose(plain_step(p));
    EXPECT_EQ(setting.tile.is_tensor(), precision != Precision::FP32);
    return Trial(queue, plain_step(p), Trial::Data::RANDOM).error(setting);
  };
  EXPECT_LT(error(Precision::FP32), 2e-6);
  EXPECT_LT(error(Precision::TF32X3), 2 * error(Precision::FP32));
  EXPECT_LT(error(Precision::TF32), 5e-4);
}

TEST_F(GpuProducts, TuningResultsAreStoredAndIgnoredWhenDeterministic) {
  Queue queue(make_driver(hardware));
  const test::TemporaryFolder folder;
  const test::ScopedVariable cache("XDG_CACHE_HOME", folder.path());
  plan::ProductStep step = plain_step(matrix_product(36, 20, 1000));
  const std::string estimated = ProductChooser(queue, Policy::ESTIMATE).choose(step).name();
  EXPECT_FALSE(std::filesystem::exists(folder / "primitiv/tuning"));
  const std::string tuned = ProductChooser(queue, Policy::TUNE).choose(step).name();
  EXPECT_EQ(ProductChooser(queue, Policy::ESTIMATE).choose(step).name(), tuned);

  // Store other verdicts under the tuner's key.
  std::ifstream entry(std::filesystem::directory_iterator(folder / "primitiv/tuning")->path());
  std::string key;
  std::getline(entry, key);
  std::getline(entry, key, '\0');
  ASSERT_TRUE(key.starts_with(hardware.identity) && key.ends_with(tuned));
  key.resize(key.size() - tuned.size());
  const DiskCache results(folder / "primitiv/tuning", 1 << 20);
  results.store(key, "no such setting");
  EXPECT_EQ(ProductChooser(queue, Policy::ESTIMATE).choose(step).name(), estimated);
  const std::string other = queue.driver->has_clblast()
                                ? "clblast"
                                : rank_settings(hardware, step, tiles_for(hardware, Precision::FP32))[1].name();
  results.store(key, other);
  EXPECT_EQ(ProductChooser(queue, Policy::ESTIMATE).choose(step).name(), other);
  step.epilogue.deterministic = true;
  EXPECT_EQ(ProductChooser(queue, Policy::TUNE).choose(step).name(), estimated);
}

// The key, the setting's name and both checksums are written out as releases 0.5.0 and 0.6.0 stored them.
TEST_F(GpuProducts, TuningResultsOfEarlierReleasesStillServe) {
  if (hardware.group_size < 128) GTEST_SKIP() << "the groups are too small";
  Queue queue(make_driver(as_gpu()));
  const test::TemporaryFolder folder;
  const test::ScopedVariable cache("XDG_CACHE_HOME", folder.path());
  const auto choice = [&] {
    return ProductChooser(queue, Policy::ESTIMATE).choose(plain_step(matrix_product(36, 20, 1000))).name();
  };
  const std::string key = hardware.identity + "36x20x1000 NN batches 1x1 form 0 precision 0 aligned 11 terms 1";
  const std::string tuned = "portable 128x64x16 work 8x8 slices 1 stages 2 resident 3 parts 1 whole";
  const std::string estimated = choice();
  ASSERT_NE(estimated, tuned);

  const auto hash = [](const std::string &text) { return fmt::format("{:016x}", std::hash<std::string>()(text)); };
  const auto header = [&](const std::string &text) { return fmt::format("{} {:016x}\n", hash(text), key.size()); };
  const std::string path = folder / ("primitiv/tuning/" + hash(key));
  std::filesystem::create_directories(folder / "primitiv/tuning");
  for (const std::string &first_line : {header(key + tuned), header(header(key + tuned))}) {
    std::ofstream(path) << first_line << key << tuned;
    EXPECT_EQ(choice(), tuned);
  }
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_EQ(choice(), estimated);
}

TEST_F(GpuProducts, ClblastServesWhenOurKernelsFailToBuild) {
  if (hardware.ptx) GTEST_SKIP() << "this driver accepts NVIDIA's options";
  hardware = as_gpu();
  hardware.ptx = true;
  Queue queue(make_driver(hardware));
  ProductChooser chooser(queue, Policy::ESTIMATE);
  EXPECT_EQ(chooser.choose(plain_step(matrix_product(5, 6, 7))).name(), "clblast");
  EXPECT_ERROR(chooser.choose(kinds_of_step()[4]), "no kernel computes");

  plan::Product large = matrix_product(256, 256, 256);
  large.precision = Precision::TF32;
  EXPECT_EQ(chooser.precision_for(Precision::TF32), Precision::TF32);
  EXPECT_EQ(chooser.choose(plain_step(large)).name(), "clblast");
  EXPECT_EQ(chooser.precision_for(Precision::TF32), Precision::FP32);
}

}  // namespace
}  // namespace primitiv::devices::gpu
#endif
