#include "primitiv/functions/packing.h"

#include <numeric>

#include "primitiv/base/require.h"
#include "primitiv/functions/sources.h"

namespace primitiv::functions {

using u32 = std::uint32_t;

Packing::Packing(const std::vector<std::vector<u32>> &lengths, u32 length, Device *device) {
  constexpr std::uint64_t MOST_POSITIONS = 1 << 28;
  PRIMITIV_REQUIRE(!lengths.empty() && length > 0 && lengths.size() <= MOST_POSITIONS / length,
                   "Packing: needs from 1 to {} positions in all, got {} sample(s) of {}", MOST_POSITIONS,
                   lengths.size(), length);
  const auto batch = static_cast<u32>(lengths.size());
  std::vector<u32> positions, bounds;
  for (u32 sample = 0; sample < batch; ++sample) {
    const std::uint64_t total = std::accumulate(lengths[sample].begin(), lengths[sample].end(), std::uint64_t{0});
    PRIMITIV_REQUIRE(total <= length, "Packing: a sample's sequences must fit its length, {}, got {} in sample {}",
                     length, total, sample);
    u32 begin = 0;
    for (const u32 count : lengths[sample]) {
      for (u32 position = 0; position < count; ++position) {
        positions.push_back(position);
        bounds.insert(bounds.end(), {begin, begin + count});
      }
      begin += count;
    }
    positions.resize(std::size_t{sample + 1} * length, 0);
    bounds.resize(2 * positions.size(), begin);
  }
  positions_ = input_ids<Tensor>(Shape({1, length}, batch), positions, device);
  bounds_ = input_ids<Tensor>(Shape({2, length}, batch), bounds, device);
}

}  // namespace primitiv::functions
