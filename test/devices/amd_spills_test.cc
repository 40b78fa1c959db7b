// Clang's back end for AMD's GPUs tells whether a kernel's registers suffice there. Nothing runs.
#include <fstream>
#include <iterator>

#include "test/devices/kernel_forms.h"

namespace primitiv::test {
namespace {

// Without AMD's library these would stay calls, and a call takes registers.
constexpr const char *BUILT_INS = R"(
#define get_local_id(axis) __builtin_amdgcn_workitem_id_x()
#define get_group_id(axis) __builtin_amdgcn_workgroup_id_x()
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup")
#define barrier(fence) (FENCE(__ATOMIC_RELEASE), __builtin_amdgcn_s_barrier(), FENCE(__ATOMIC_ACQUIRE))
#define mem_fence(fence) FENCE(__ATOMIC_ACQ_REL)
#define mul_hi(a, b) (uint)((ulong)(a) * (b) >> 32)
#define min(a, b) __builtin_elementwise_min((uint)(a), (uint)(b))
#define rint __builtin_rintf
#define fma __builtin_fmaf
#define convert_uint(x) ((uint)(x))
#define convert_ulong(x) ((ulong)(x))
#define convert_float(x) ((float)(x))
)";

class AmdKernels : public ::testing::TestWithParam<const char *> {};
INSTANTIATE_TEST_SUITE_P(, AmdKernels, ::testing::Values("gfx1030", "gfx1100", "gfx90a"),
                         [](const auto &target) { return target.param; });

TEST_P(AmdKernels, SpillNoRegisters) {
  const char *clang = std::getenv("PRIMITIV_TEST_CLANG");
  if (clang == nullptr) GTEST_SKIP() << "set PRIMITIV_TEST_CLANG to a Clang of version 15 or later";
  const TemporaryFolder folder;
  const ScopedVariable place("FOLDER", folder.path());
  const auto compile = [&](const std::string &source, std::uint32_t) {
    const std::string name = std::to_string(std::hash<std::string>()(source));
    std::ofstream(folder / (name + ".cl")) << BUILT_INS << source;
    const std::string command = R"(cd "$FOLDER" && "$PRIMITIV_TEST_CLANG" -cl-std=CL1.2 -O3 -w -S -nogpulib )" +
                                ("--target=amdgcn-amd-amdhsa -mcpu=" + (GetParam() + (" " + name))) + ".cl";
    if (std::system(command.c_str()) != 0) throw std::runtime_error("it does not build");  // NOLINT(cert-env33-c)
    std::ifstream file(folder / (name + ".s"));
    const std::string assembly{std::istreambuf_iterator<char>(file), {}};
    const std::size_t report = assembly.find(".vgpr_spill_count: ");
    if (report == std::string::npos) throw std::runtime_error("there is no report");
    const std::string line = assembly.substr(report, assembly.find('\n', report) - report);
    if (!line.ends_with(" 0")) throw std::runtime_error(line);
  };
  EXPECT_GE(compile_loop_forms(offline_gpu(), compile), 6U);
  EXPECT_GE(compile_product_forms(offline_gpu(), compile), 11U);
  EXPECT_GE(compile_depthwise_forms(offline_gpu(), compile), 10U);
}

}  // namespace
}  // namespace primitiv::test
