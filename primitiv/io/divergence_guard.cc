#include "primitiv/io/divergence_guard.h"

#include <cstring>
#include <filesystem>
#include <limits>
#include <utility>

namespace primitiv::io {
namespace {

struct NonFinite {
  std::size_t nans = 0, infinities = 0;
};

/// Without its sign, a float's bits are those of infinity or, for NaN, more.
template <typename Bits>
NonFinite count_by_bits(const Bytes &bytes, Bits infinity) {
  constexpr Bits MAGNITUDE = std::numeric_limits<Bits>::max() >> 1;
  NonFinite counts;
  for (std::size_t i = 0; i + sizeof(Bits) <= bytes.size(); i += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + i, sizeof bits);
    counts.nans += (bits & MAGNITUDE) > infinity;
    counts.infinities += (bits & MAGNITUDE) == infinity;
  }
  return counts;
}

NonFinite count_non_finite(const Array &array) {
  switch (array.type) {
    case ElementType::F32: return count_by_bits<std::uint32_t>(array.bytes, 0x7f800000);
    case ElementType::BF16: return count_by_bits<std::uint16_t>(array.bytes, 0x7f80);
    case ElementType::F16: return count_by_bits<std::uint16_t>(array.bytes, 0x7c00);
    default: return {};
  }
}

}  // namespace

std::optional<Array> DivergenceGuard::replaced_array(const std::string &key) {
  std::error_code ignored;
  if (!std::exchange(has_opened_, true) && std::filesystem::is_regular_file(path_, ignored)) {
    try {
      replaced_.emplace(InputFile(path_));
    } catch (const Error &) {
      return std::nullopt;  // It is damaged or of another format, so there is nothing to compare with.
    }
  }
  if (!replaced_ || !replaced_->declared().arrays.contains(key)) return std::nullopt;
  return replaced_->read(key);
}

void DivergenceGuard::check(const std::string &key, const Array &array) {
  const auto [nans, infinities] = count_non_finite(array);
  const std::size_t size = array.bytes.size() / info(array.type).size;
  PRIMITIV_REQUIRE(nans == 0, "\"{}\" holds NaN in {} of {} elements, as after training has diverged; nothing is saved",
                   key, nans, size);
  if (infinities == 0) return;
  const std::optional<Array> replaced = replaced_array(key);
  PRIMITIV_REQUIRE(!replaced || replaced->shape != array.shape || count_non_finite(*replaced).infinities >= infinities,
                   "\"{}\" is infinite in {} of {} elements, which is more than in the file that it would replace, as "
                   "after training has diverged; if that is meant, save to a new file",
                   key, infinities, size);
}

}  // namespace primitiv::io
