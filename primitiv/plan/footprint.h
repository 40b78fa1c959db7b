// Which bytes of which slots a step reads and writes. The verifier works these out from the finished steps alone, so
// that it shares no reasoning with the passes that it checks.
#pragma once

#include "primitiv/plan/plan.h"

namespace primitiv::plan {

/// The bytes of a slot from `begin` to `end`. In a broken plan they may lie outside the slot.
struct ByteRange {
  u32 slot;
  std::int64_t begin, end;

  bool overlaps(const ByteRange &other) const { return slot == other.slot && begin < other.end && other.begin < end; }
};

struct Access {
  ByteRange bounds;  ///< From the first byte that may be touched to the last.
  /// The term or the store of a loop that makes the access, if there is one.
  const Term *term = nullptr;
  const Store *store = nullptr;
};

/// The pointers in it are valid as long as the step is.
struct Footprint {
  std::vector<Access> reads, writes;
};
Footprint footprint_of(const Step &step);

/// The bytes that a write touches, as ranges in rising order. Unlike its bounds, they leave out the gaps of a strided
/// store, which other steps may fill at the same time. Only the first `max_ranges` are returned.
std::vector<ByteRange> written_ranges(const Access &write, std::size_t max_ranges);

}  // namespace primitiv::plan
