// Runs a product on made-up operands, to verify and time its settings.
#pragma once

#include "primitiv/devices/gpu/matmul/launch.h"

namespace primitiv::devices::gpu {

/// One product of dense matrices.
plan::Product matrix_product(u32 m, u32 n, u32 k, bool transpose_a = false, bool transpose_b = false);

/// The step that stores `product` of slots 1 and 2, from these offsets on, in slot 3. Slot 4 has the ends of a ragged
/// product's ranges.
plan::ProductStep plain_step(const plan::Product &product, u32 a_offset = 0, u32 b_offset = 0);

/// A small step that takes the same kernel as `step` does, with unequal sizes that cross each edge of the tile.
plan::ProductStep small_example(const plan::ProductStep &step, const Setting &setting);

class Trial {
 public:
  enum class Data {
    EXACT,   ///< Small integers, whose products every precision gets exactly.
    RANDOM,  ///< Uniform in [-1, 1], for timing: a GPU draws more power, and may slow down, on such numbers.
  };

  /// Takes the product and the operands' types and alignment from `step`. Throws if memory is short.
  Trial(Queue &queue, const plan::ProductStep &step, Data data);

  const plan::ProductStep &step() const { return step_; }

  /// Needs EXACT data. Takes time in proportion to the sizes of the matrices, not of the product.
  bool is_correct(const Setting &setting) { return is_correct(launch_for(setting)); }
  /// The same check for the kernels of another step's launch, which run without their epilogue.
  bool is_correct_without_epilogue(const ProductLaunch &launch);
  /// The mean time of launches that run back to back for about `seconds`.
  double microseconds(const Setting &setting, double seconds);
  /// The root mean square of the error against float64 over a sample of the result, relative to that of the result.
  double error(const Setting &setting);

 private:
  /// Whether a batch has a share in column `j`, or in the terms of `k`. That fails only in a ragged product.
  bool has_column(u32 j, u32 batch) const;
  bool has_term(u32 k, u32 batch) const;
  double a_at(u32 i, u32 k, u32 batch) const;
  double b_at(u32 k, u32 j, u32 batch) const;
  ProductLaunch launch_for(const Setting &setting);
  bool is_correct(const ProductLaunch &launch);
  std::vector<float> result(const ProductLaunch &launch);
  void run(const ProductLaunch &launch, std::size_t count);

  Queue &queue_;
  plan::ProductStep step_;
  const plan::Product &product_;
  std::vector<float> a_, b_;
  std::vector<u32> ends_;              ///< Of a ragged product's ranges.
  std::unique_ptr<Memory> memory_[4];  ///< The slots from 1 on.
};

}  // namespace primitiv::devices::gpu
