// Matrix products and convolutions. The result is cut into tasks that threads take one by one. A task walks the inner
// dimension in slabs: B's slab stays in the second-level cache, while panels of A pass through the first.
#pragma once

#include <memory>

#include "primitiv/devices/eigen/loop.h"

namespace primitiv::cpu {

class CompiledProduct {
 public:
  /// `step` must outlive this.
  CompiledProduct(const Kernels &kernels, const plan::ProductStep &step);

  WorkspaceSize workspace_size() const;
  void run(const Context &context);

 private:
  struct Range {
    u32 first, size;
  };
  class Task;
  /// Some columns of one group of a ragged product, and their range of k.
  struct GroupColumns {
    u32 group;
    Range columns, inner;
  };
  struct TaskSize {
    u32 threads = 0, rows = 0, columns = 0;
  };

  /// The size that should finish the product soonest.
  TaskSize choose_task_size(u32 threads) const;
  void run_ragged(const Context &context, double cycles);
  /// Hands finished sums to the step's loop.
  void finish(const Context &context, u32 thread, u32 batch, Range rows, Range columns, const Grid &sums) const;
  void finish_transposed(const Context &context, u32 thread, u32 batch, Range rows, const Grid &sums) const;
  /// Where operand 0 or 1 lies as floats. Null for a narrow matrix A, which tasks widen as they go.
  float *operand(const Context &context, u32 side) const;
  void widen_operand(const Context &context, u32 side) const;
  void join_parts(const Context &context) const;
  Grid part_sums(const Context &context, u32 batch, u32 part) const;

  const Kernels *kernels_;
  /// A product with few rows runs as its transpose, which is kept here, so that packets run along its long side.
  std::unique_ptr<const plan::ProductStep> transposed_;
  const plan::ProductStep *step_;
  const plan::Product *product_;
  CompiledLoop loop_;
  u32 panel_rows_;
  bool streams_a_;  ///< A is used so few times that it is read where it lies.
  bool multiplies_vectors_;
  std::size_t widened_[2] = {};  ///< The floats of each operand that are widened into shared memory first.
  /// Split-K: a small result is summed in `parts_` along k. Only these three sizes decide the order of each sum.
  u32 parts_, part_depth_, slab_depth_;
  TaskSize task_size_;                        ///< As last chosen.
  std::vector<GroupColumns> ragged_columns_;  ///< Of the current run.
};

}  // namespace primitiv::cpu
