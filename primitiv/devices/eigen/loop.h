// Runs a fused loop a strip at a time: each term is one call of a kernel over a strip that stays in the nearest cache.
#pragma once

#include <vector>

#include "primitiv/devices/eigen/context.h"
#include "primitiv/devices/eigen/view_walk.h"
#include "primitiv/plan/plan.h"

namespace primitiv::cpu {

class CompiledLoop {
 public:
  /// `loop` must outlive this. If it is an epilogue, `product` is its product.
  CompiledLoop(const Kernels &kernels, const plan::Loop &loop, const plan::Product *product = nullptr);

  WorkspaceSize workspace_size() const;
  /// A rough cost of the whole loop.
  double cycles() const { return cycles_; }
  /// Runs a step that has no product.
  void run(const Context &context) const;
  /// Runs the loop over a strip of any height, whose lines are parts of columns of the step's `product`.
  void finish_product(const Context &context, u32 thread, const Strip &strip, const Grid &product) const;
  /// The memory for such a strip, if the epilogue does nothing but store it in contiguous lines.
  std::optional<Grid> plain_destination(const Context &context, const Strip &strip) const;
  /// Fills `room` with the arrays that the epilogue reads or writes in contiguous lines for such a strip, as far as
  /// they fit.
  std::span<Grid> streams(const Context &context, const Strip &strip, std::span<Grid> room) const;

 private:
  /// The most positions in a strip, with its lines padded to whole packets.
  static constexpr u32 STRIP_FLOATS = 2048;

  struct Action {
    enum class Kind : std::uint8_t { EVALUATE, STORE, REDUCE };

    Kind kind;
    bool copies = false;  ///< This LOAD must be copied, since a store may overwrite it before its last use.
    u32 term;             ///< What is evaluated, stored or fed.
    /// The store that a STORE makes, or the store into whose memory this term may be computed directly.
    u32 store = plan::NONE;
    u32 access = plan::NONE;  ///< The walk for the view of that store if there is one, and otherwise of the term.
    u32 target = plan::NONE;  ///< The register.
  };
  struct Sweep {
    std::vector<Action> per_row, per_position;
  };
  /// An axis of rows: its size, and its strides among positions and among the results of rows.
  struct RowAxis {
    u32 size, position_stride, row_stride;
  };
  /// An array that the loop reads or writes in order.
  struct Stream {
    u32 slot, offset, element_bytes;
    bool operator==(const Stream &) const = default;
  };
  class Interpreter;

  void choose_map_strips();
  void choose_row_strips();
  std::vector<Action> list_actions(const std::vector<u32> &terms, const std::vector<u32> &stores,
                                   const std::vector<u32> &reductions, std::vector<bool> &evaluated);
  void assign_memory();
  void list_streams();
  void run_map(const Context &context) const;
  void run_rows(const Context &context) const;

  const Kernels *kernels_;
  const plan::Loop *loop_;
  Strip shape_ = {};           ///< The largest strip.
  u32 plane_lines_ = 1;        ///< In a map, no strip crosses a multiple of so many lines.
  u32 most_groups_ = ~u32{0};  ///< Into how many groups neighbouring rows may be cut for the sake of threads.
  bool along_ = false;         ///< Each line of a strip lies in one row. Otherwise each line crosses the strip's rows.
  RowAxis grouped_ = {}, fixed_ = {};  ///< The rows of one strip are neighbours along `grouped_`.
  bool whole_rows_ = true;             ///< One strip holds its rows whole, so terms last from phase to phase.
  std::vector<Sweep> sweeps_;
  std::vector<ViewWalk> accesses_;
  std::vector<Stream> streams_;  ///< Those that are worth prefetching.
  u32 registers_ = 0, actions_ = 0;
  double cycles_ = 0;
};

}  // namespace primitiv::cpu
