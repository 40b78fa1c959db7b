// Comparisons, seeded data and folders.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <random>

#include "test/support/support.h"

namespace primitiv::test {

::testing::AssertionResult near(const Floats &actual, const Floats &expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << "got " << actual.size() << " elements, expected " << expected.size();
  }
  std::size_t wrong = 0, first = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i], e = expected[i];
    const bool close = std::isfinite(e) ? std::abs(a - e) <= tolerance * std::max(1.0, std::abs(e))
                                        : a == e || (std::isnan(a) && std::isnan(e));
    if (!close && wrong++ == 0) first = i;
  }
  if (wrong == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << wrong << " of " << actual.size() << " elements are off by more than "
                                       << tolerance << "; element " << first << " is " << actual[first] << ", expected "
                                       << expected[first];
}

Floats random_floats(std::size_t count, std::uint32_t seed, float lower, float upper) {
  std::mt19937 generator(seed);
  Floats values(count);
  for (float &value : values) value = lower + (upper - lower) * static_cast<float>(generator() >> 8) * 0x1p-24f;
  return values;
}

Ids random_ids(std::size_t count, std::uint32_t seed, std::uint32_t bound) {
  std::mt19937 generator(seed);
  Ids ids(count);
  for (std::uint32_t &id : ids) id = generator() % bound;
  return ids;
}

Floats counting(std::size_t count, float first) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

std::string fixture_path(const std::string &name) {
  const char *folder = std::getenv("PRIMITIV_TEST_FIXTURES");
  return std::string(folder != nullptr ? folder : PRIMITIV_TEST_FIXTURES) + "/" + name;
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "primitiv-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace primitiv::test
