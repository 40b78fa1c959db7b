// Kernels that share a module must not share a name. cmake/kernels.cmake collects the names that get a suffix.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include "test/devices/kernel_forms.h"

namespace primitiv::devices::gpu {
namespace {

using GpuModules = test::WithDriver;

// The compiler falls back to building such kernels one by one, so a missed name would show only as a slow start.
TEST_F(GpuModules, TakeEachFamilyOfKernelsTwice) {
  if (hardware.dialect != Dialect::OPENCL) GTEST_SKIP() << "only OpenCL joins kernels";
  const Hardware portable = test::offline_gpu();
  const std::string start = prelude(portable.target());
  std::mutex mutex;
  std::vector<std::string> texts;
  const test::Compile collect = [&](const std::string &source, std::uint32_t) {
    const std::lock_guard lock(mutex);
    texts.push_back(source.substr(start.size()));
  };
  test::compile_loop_forms(portable, collect);
  test::compile_product_forms(portable, collect);
  test::compile_attention_forms(portable, collect);
  test::compile_depthwise_forms(portable, collect);
  std::ranges::sort(texts);

  std::vector<KernelSource> kernels;
  for (const char *mark : {"#define LANES ", "void merge_runs(", "#define PASS_SUMS", "#define PROLOGUE_FLOATS",
                           "void finish_product(", "void attend(", "void depthwise("}) {
    const auto found = std::ranges::find_if(texts, [&](const std::string &x) { return x.find(mark) != x.npos; });
    ASSERT_NE(found, texts.end()) << mark;
    kernels.push_back({"", *found});
  }
  std::vector<const KernelSource *> twice;
  for (const KernelSource &kernel : kernels) twice.insert(twice.end(), 2, &kernel);
  EXPECT_NO_THROW(make_driver(hardware)->compile(join(start, twice).text, 0));
}

}  // namespace
}  // namespace primitiv::devices::gpu
#endif
