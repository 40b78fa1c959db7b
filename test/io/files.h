// Whole files as strings, and a small model, for the tests of the formats.
#pragma once

#include <fstream>
#include <sstream>

#include "primitiv/model/model.h"
#include "test/support/support.h"

namespace primitiv::test {

inline std::string contents_of(const std::string &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

/// Returns the path.
inline std::string write_file(const std::string &path, const std::string &bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

inline std::string little_endian(std::uint64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> 8 * i);
  return text;
}

inline std::string safetensors_file(const std::string &header, const std::string &data = "") {
  return little_endian(header.size(), 8) + header + data;
}

/// A model with each kind of name and statistic. Its parameters are invalid until `fill` or `load`.
struct SampleModel : Model {
  SampleModel() {
    add("inner", inner);
    inner.add("w", w);
    inner.add("a.b\\c", dotted);
    add("tied", w);
    add("__stats__", reserved);
    add("caf\xe9", latin);
  }

  void fill(Device *device = nullptr) {
    w.init({2, 3}, counting(6), device);
    w.add_stats("Adam.m1", {2, 3});
    w.stats("Adam.m1").reset_by_vector(counting(6, 11));
    w.add_stats("history", Shape({2, 2}, 3));
    w.stats("history").reset_by_vector(counting(12, 21));
    dotted.init({2, 3, 4}, counting(24), device);
    reserved.init({}, {0.1f}, device);
    latin.init({2}, {1e-40f, -2}, device);
  }

  /// Whether all is exactly as `fill` leaves it.
  bool is_filled() const {
    const auto is = [](const Tensor &x, const Shape &shape, const Floats &values) {
      return x.shape() == shape && x.to_vector() == values;
    };
    return is(w.value(), {2, 3}, counting(6)) && is(w.stats("Adam.m1"), {2, 3}, counting(6, 11)) &&
           is(w.stats("history"), Shape({2, 2}, 3), counting(12, 21)) && is(dotted.value(), {2, 3, 4}, counting(24)) &&
           is(reserved.value(), {}, {0.1f}) && is(latin.value(), {2}, {1e-40f, -2});
  }

  Model inner;
  Parameter w, dotted, reserved, latin;
};

/// For cases that do not depend on the device: Naive is the default, and `file` a path in a new folder.
class InFolder : public ::testing::Test {
 protected:
  void SetUp() override { Device::set_default(shared_device("naive")); }

  TemporaryFolder folder;
  const std::string file = folder / "the file";
};

}  // namespace primitiv::test
