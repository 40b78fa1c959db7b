// The worked example of docs/internals/architecture.md shows what the library really makes.
#include <fstream>
#include <sstream>

#include "primitiv/devices/gpu/codegen/loop_source.h"
#include "primitiv/runtime/runtime.h"
#include "test/docs/pages.h"

namespace primitiv::test {
namespace {

namespace F = functions;
namespace gpu = devices::gpu;

/// Keeps the last program, and computes nothing.
class Listener : public plan::Backend {
 public:
  explicit Listener(plan::Program &last) : last_(last) {}

  std::string description() const override { return "a listener"; }
  std::unique_ptr<plan::Buffer> allocate(std::size_t) override { return std::make_unique<plan::Buffer>(); }
  void upload(plan::Region, std::span<const float>) override {}
  void download(plan::Region, std::span<float>) override {}
  std::unique_ptr<plan::Executable> prepare(plan::Program program) override {
    struct Idle : plan::Executable {
      using Executable::Executable;
      plan::u32 run(const plan::Bindings &) override { return 0; }
    };
    last_ = program;
    return std::make_unique<Idle>(plan::make_plan(std::move(program), {}));
  }

 private:
  plan::Program &last_;
};

TEST(Architecture, ShowsTheRealProgramPlanAndKernel) {
  plan::Program program;
  struct Listening : Device {
    explicit Listening(plan::Program &last) : Device(plan::make_runtime(std::make_unique<Listener>(last))) {}
    DeviceType type() const override { return DeviceType::NAIVE; }
  } device(program);
  Graph graph;
  const Graph::Scope scope(graph);
  Parameter w({3, 2}, initializers::XavierUniform(), device), b({3}, initializers::Uniform(0, 1), device);
  device.wait();

  const Node x = F::input<Node>(Shape({2}, 4), {0, 0, 0, 1, 1, 0, 1, 1}, device);
  F::relu(F::matmul(F::parameter<Node>(w), x) + F::parameter<Node>(b)).backward();
  graph.clear();

  const plan::Plan plan = plan::make_plan(program, gpu::limits_for({}));
  std::stringstream page;
  page << std::ifstream(PRIMITIV_TEST_DOCS "/internals/architecture.md").rdbuf();
  for (const std::string &text :
       {describe(program), describe(plan), gpu::epilogue_statements(*plan.steps[0].as<plan::ProductStep>(), 1).text}) {
    EXPECT_NE(page.str().find("```text\n" + text + "```\n"), std::string::npos) << "the page lacks:\n" << text;
  }
}

}  // namespace
}  // namespace primitiv::test
