// The entry of every test program.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

int main(int argc, char **argv) {
  // Both the library and PoCL keep their kernels under XDG_CACHE_HOME.
  const char *chosen = std::getenv("PRIMITIV_TEST_CACHE");
  const char *cache = chosen != nullptr ? chosen : PRIMITIV_TEST_CACHE;
  std::error_code error;
  std::filesystem::create_directories(cache, error);
  if (!error) setenv("XDG_CACHE_HOME", cache, 1);
  // Otherwise PoCL compiles each kernel once more for every work-group size.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  // Every plan of every test passes through the verifier of primitiv/plan/verify.h.
  setenv("PRIMITIV_VERIFY_PLANS", "1", 0);

  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
