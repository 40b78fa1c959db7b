// Faults known from other libraries that no test of a single feature covers; docs/internals/testing.md lists them all.
#include <cmath>
#include <fstream>
#include <locale>
#include <sstream>

#include "primitiv/devices/make_device.h"
#include "primitiv/functions/functions.h"
#include "primitiv/graph/debugging.h"
#include "primitiv/nn/layers.h"
#include "primitiv/train/optimizers.h"
#include "test/support/emulation.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;

PRIMITIV_TEST_ON_DEVICES(Pitfalls);

TEST_P(Pitfalls, AViewMayStartAtAnyElement) {
  const Tensor x = F::input<Tensor>({5000}, counting(5000));
  EXPECT_TRUE(near(F::slice(x, 0, 1, 4097) + 1, counting(4096, 3), 0));
  EXPECT_TRUE(near(F::slice(x, 0, 1, 4), {2, 3, 4}, 0));
}

TEST_P(Pitfalls, AddingToANanEnds) {
  Parameter table({1, 2}, {0, 0});
  Floats weights(300, 1);
  weights[0] = NAN;
  Ids ids(300, 0);
  ids.back() = 1;
  (F::pick(F::parameter<Node>(table), ids, 1) * F::input<Node>(Shape({}, 300), weights)).backward();
  EXPECT_TRUE(near(table.gradient(), {NAN, 1}));
}

TEST_P(Pitfalls, CheckingNamesAnInfiniteGradient) {
  Parameter w({}, {0});
  set_checking(true);
  EXPECT_ERROR(F::sqrt(F::parameter<Node>(w)).backward(), "sqrt");
  set_checking(false);
}

TEST_P(Pitfalls, GlobalsMayOutliveMain) {
  SKIP_IF_EMULATED();
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    static Tensor stored, pending;
    static Node node;
    static const std::unique_ptr<Device> device = make_device(spec());
    static Graph graph;
    stored = device->new_tensor_by_vector({4096}, counting(4096)) + 1;
    graph.clear();
    device->wait();
    pending = stored + 1;
    node = F::input_node({2}, {1, 2}, device.get(), &graph);
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "");
}

/// The real one, which also changes what C functions print, if it is installed.
std::locale german() {
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  try {
    return std::locale("de_DE.UTF-8");
  } catch (const std::runtime_error &) {
    return {std::locale::classic(), new Punctuation};
  }
}

TEST_P(Pitfalls, AGermanLocaleChangesNoKernelAndNoFile) {
  const TemporaryFolder folder;
  std::uint64_t compiled = 0;
  const auto texts = [&] {
    const std::unique_ptr<Device> device = make_device(spec());
    Graph graph;
    Parameter w({1024}, Floats(1024, 0.5f), *device);
    F::sum(F::sigmoid(F::parameter_node(w, &graph) * 0.1234567f), 0).backward();
    optimizers::SGD optimizer(0.1234567f);
    optimizer.add(w);
    optimizer.set_epoch(1024);
    optimizer.update();
    w.save(folder / "w");
    optimizer.save(folder / "optimizer");
    optimizers::SGD loaded;
    loaded.load(folder / "optimizer");
    EXPECT_EQ(loaded.eta(), 0.1234567f);
    compiled = uses_gpu_back_end(*device) ? device->statistics().kernels_compiled : 0;
    std::ostringstream all;
    all << std::ifstream(folder / "w").rdbuf() << std::ifstream(folder / "optimizer").rdbuf() << graph.dump("dot");
    return all.str();
  };
  const std::string plain = texts();
  const std::locale usual = std::locale::global(german());
  EXPECT_TRUE(texts() == plain);
  std::locale::global(usual);
  EXPECT_EQ(compiled, 0U) << "the disk cache goes by source, so some source has changed";
}

TEST_P(Pitfalls, ACheckpointOfAnotherShapeLeavesLayersAsTheyWere) {
  const TemporaryFolder folder;
  Model saved, model;
  Parameter saved_first({2}, {1, 2}), first({2}, {3, 4});
  nn::LayerNorm wide(4), narrow(3);
  saved.add("first", saved_first);
  saved.add("second", wide);
  saved.save(folder / "model");
  model.add("first", first);
  model.add("second", narrow);
  EXPECT_ERROR(model.load(folder / "model"), "\"second.bias\" must have the layer's shape [3]x1, got [4]x1");
  EXPECT_TRUE(near(first.value(), {3, 4}, 0));
  EXPECT_TRUE(near(narrow.weight.value(), {1, 1, 1}, 0));
}

}  // namespace
}  // namespace primitiv::test
