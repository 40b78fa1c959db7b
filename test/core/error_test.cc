// The exception classes, and the version macros.
#include "primitiv/core/error.h"

#include <type_traits>

#include "primitiv/version.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

static_assert(std::is_base_of_v<std::exception, Error> && std::is_base_of_v<Error, NotImplementedError>);

TEST(Errors, NameFileLineAndMessage) {
  EXPECT_STREQ(Error("a.cc", 12, "bad").what(), "a.cc: 12: bad");
  EXPECT_STREQ(NotImplementedError("a.cc", 12, "fft").what(), "a.cc: 12: Not implemented: fft");
}

TEST(Errors, AreThrownWithStreamedText) {
  EXPECT_ERROR(PRIMITIV_THROW_ERROR("got " << 3 << " of " << 4.5), ": got 3 of 4.5");
  EXPECT_ERROR(PRIMITIV_THROW_ERROR("here"), "error_test.cc: ");
}

TEST(Version, TextAgreesWithNumbers) {
  EXPECT_EQ(PRIMITIV_VERSION, std::to_string(PRIMITIV_VERSION_MAJOR) + "." + std::to_string(PRIMITIV_VERSION_MINOR) +
                                  "." + std::to_string(PRIMITIV_VERSION_PATCH));
  EXPECT_GE(PRIMITIV_VERSION_MAJOR * 100 + PRIMITIV_VERSION_MINOR, 5);
}

}  // namespace
}  // namespace primitiv::test
