// Moves the numbers of a strip of positions between memory, seen through a view, and a grid.
#pragma once

#include <optional>
#include <vector>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/eigen/kernels.h"
#include "primitiv/plan/plan.h"

namespace primitiv::cpu {

/// In floats.
inline constexpr u32 CACHE_LINE = 16;

/// The size of equal pieces, a multiple of `multiple`, of which as few cover `total` as pieces of `most` would.
inline u32 even_piece(u32 total, u32 most, u32 multiple) {
  return round_up(divide_up(total, divide_up(total, most)), multiple);
}
/// The part of a grid from element i of a line on.
inline Grid subgrid(const Grid &grid, u32 i, u32 line) {
  return {grid.data + i * grid.step + line * grid.pitch, grid.step, grid.pitch};
}

/// `height` lines of `width` positions of a loop: `first + i * step + line * pitch`.
struct Strip {
  u32 first, step, pitch, width, height;
};

/// A view made ready for all strips of one step and pitch.
class ViewWalk {
 public:
  /// A first axis below this size is not worth walking in runs.
  static constexpr u32 SHORT_AXIS = 16;
  /// The greatest height of a strip.
  static constexpr u32 MOST_LINES = 128;

  /// `view` must outlive this.
  ViewWalk(const Kernels &kernels, const plan::View &view, u32 step, u32 pitch);

  /// The strip where it lies in `memory`, if its addresses are evenly spaced in both directions.
  std::optional<Grid> in_place(float *memory, const Strip &strip) const;
  /// Copies the strip into `room`. If each line repeats one number, the result is a broadcast of just those.
  Grid load(float *memory, const Strip &strip, const Grid &room) const;
  void store(float *memory, const Strip &strip, const Grid &from) const;
  /// The same for narrow elements, with a grid of step 1.
  void load(plan::Type type, void *memory, const Strip &strip, const Grid &to) const;
  void store(plan::Type type, void *memory, const Strip &strip, const Grid &from) const;
  /// The index codes of the addresses, written to as much of `room` as they need.
  Grid positions(Strip strip, Grid room) const;
  /// Gives `room`, which it fills, or the table's own memory if the strip is a single run of it.
  Grid gather(plan::Type type, float *memory, const Strip &strip, const Grid &indices, plan::Indexing indexing,
              const Grid &room) const;
  /// Adds or replaces line by line, each in order.
  void scatter(float *memory, const Strip &strip, const Grid &indices, const plan::Store &store,
               const Grid &from) const;

 private:
  /// A distance between positions, as `count` steps along the slowest axis that can express it.
  struct Direction {
    u32 axis = 0, count = 0;
  };
  /// Elements `begin` to `begin + count` of a line, whose addresses follow one rule.
  struct Run {
    u32 line, begin, count, base, stride;
    const u32 *offsets;  ///< If set, it replaces the stride.

    u32 address(u32 i) const { return base + (offsets != nullptr ? offsets[i] : i * stride); }
  };

  struct Spacing {
    u32 address;
    std::ptrdiff_t step, pitch;
  };

  /// Where each line of a strip starts, if each is a single run.
  struct Lines {
    u32 addresses[MOST_LINES];
    float *starts[MOST_LINES];
    std::ptrdiff_t step;

    void resolve(float *memory, u32 height);
    /// Displaces each line by its one index. The start of a line whose index is bad becomes null.
    void resolve(float *memory, const Strip &strip, const Grid &indices, plan::Indexing indexing);
  };

  void load_runs(float *memory, const Strip &strip, const Grid &to) const;
  bool list_lines(const Strip &strip, Lines &lines) const;
  std::optional<Spacing> spacing(const Strip &strip) const;
  Direction direction(u32 distance) const;
  u32 locate(u32 position, u32 *coordinates) const;
  template <typename Visit>
  void for_each_run(const Strip &strip, const Visit &visit) const;

  const Kernels *kernels_;
  const plan::View *view_;
  Direction along_, across_;
  /// If the first axes are short, `offsets_` is a table of the addresses of the first positions. The same pattern,
  /// shifted, starts again at every multiple of `period_`, and holds up to the next multiple of `span_`.
  std::vector<u32> offsets_;
  u32 period_ = 1, span_ = 1;
};

}  // namespace primitiv::cpu
