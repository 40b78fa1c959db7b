// The exception classes, and the version macros.
#include "primitiv/base/error.h"

#include <filesystem>
#include <type_traits>

#include "primitiv/base/require.h"
#include "primitiv/version.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

static_assert(std::is_base_of_v<std::exception, Error> && std::is_base_of_v<Error, NotImplementedError>);

std::string message_from(const std::function<void()> &call) {
  try {
    call();
  } catch (const Error &error) {
    return error.what();
  }
  return "no error";
}

TEST(Errors, OfTheLibraryBeginWithTheMistake) {
  devices::Naive device;
  const Tensor x = F::zeros<Tensor>({2, 3}, device);
  EXPECT_EQ(message_from([&] { F::matmul(x, x); }), "matmul: inner sizes must agree, got [2,3]x1 and [2,3]x1");

  // These two are thrown from headers.
  nn::Sequential for_nodes([](const Node &y) { return y; });
  EXPECT_EQ(message_from([&] { for_nodes(x); }), "Sequential: step 0 takes only Nodes or only Tensors");
  EXPECT_TRUE(message_from([] { *detail::Handle<Model>(); }).starts_with("a parameter or a layer was destroyed"));
}

TEST(Errors, AreQuotedWhole) {
  EXPECT_EQ(detail::message_of(Error("cannot read: a: b")), "cannot read: a: b");
  EXPECT_EQ(detail::message_of(std::bad_alloc()), "out of memory on the host");
}

TEST(Errors, OfAProgramNameItsFileAndLine) {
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
}

TEST(Version, IsNotOlderThanAReleaseWhoseFilesAreKept) {
  const std::array version = {PRIMITIV_VERSION_MAJOR, PRIMITIV_VERSION_MINOR, PRIMITIV_VERSION_PATCH};
  int releases = 0;
  for (const auto &entry : std::filesystem::directory_iterator(fixture_path(""))) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("release-")) continue;
    std::array<int, 3> release = {};
    std::istringstream numbers(name.substr(name.find('-') + 1));
    for (int &number : release) (numbers >> number).ignore();
    ++releases;
    EXPECT_GE(version, release) << entry.path();
  }
  EXPECT_GT(releases, 0);
}

}  // namespace
}  // namespace primitiv::test
