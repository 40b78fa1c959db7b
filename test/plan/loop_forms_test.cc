// A kernel's text is written once for each form of loop, and then serves other sizes.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <set>

#include "primitiv/devices/gpu/codegen/loop_source.h"
#include "test/plan/plan_device.h"
#include "test/plan/random_program.h"

namespace primitiv::test {
namespace {

namespace gpu = devices::gpu;

std::string text_of(const plan::Step &step, gpu::Dialect dialect) {
  const gpu::Target target{.dialect = dialect, .has_ampere = true, .adds_vectors = true};
  const auto *product = step.as<plan::ProductStep>();
  return (product != nullptr ? gpu::epilogue_source({product}, target) : gpu::loop_source(*step.loop(), target)).text;
}

// The two dialects have the same texts, but keep them apart. If a form left out a fact, the step that came first would
// decide the text of others.
TEST(LoopForms, GiveTheSameTextsInAnyOrder) {
  PlanDevice device;
  std::vector<plan::Step> steps;
  PlanDevice::step_log = &steps;
  run_programs(device, 0, 20);
  PlanDevice::step_log = nullptr;
  std::erase_if(steps, [](const plan::Step &step) { return step.loop() == nullptr; });

  std::vector<std::string> texts;
  texts.reserve(steps.size());
  for (const plan::Step &step : steps) texts.push_back(text_of(step, gpu::Dialect::OPENCL));
  for (std::size_t i = steps.size(); i-- > 0;) ASSERT_EQ(text_of(steps[i], gpu::Dialect::CUDA), texts[i]);
  EXPECT_GT(std::set(texts.begin(), texts.end()).size(), 100U);
}

}  // namespace
}  // namespace primitiv::test
#endif
