// Functions that stand in for the members of a batch, where those have no one function in common.
#pragma once

#include "primitiv/autodiff/elementwise.h"
#include "primitiv/graph/function.h"

namespace primitiv::detail {

/// Adds each sample of its argument to a row of the result. A sample whose row is past the end is left out.
class SumIntoRows final : public Function {
 public:
  SumIntoRows(std::span<const u32> rows_of_terms, u32 rows) : rows_of_terms_(rows_of_terms), rows_(rows) {}

  void forward(Forward &call, std::span<Tensor> results) const override {
    const Tensor &terms = call.x(0), zeros = ops::constant(call.device(), terms.shape().resize_batch(rows_), 0);
    results[0] = ops::scatter_add(zeros, terms, ops::sample_indices(call.device(), rows_of_terms_), ops::BATCH);
  }
  /// The backward pass gathers by `Batch::rows_of_terms` itself, since it may need only some of the rows.
  void backward(Backward & /*call*/) const override {}

 private:
  std::span<const u32> rows_of_terms_;
  u32 rows_;
};

/// Null unless the function multiplies or divides its argument by a number, as a mean does.
inline const autodiff::MapWithNumber *scaling_of(const Function &function) {
  const auto *map = dynamic_cast<const FunctionOf<autodiff::MapWithNumber> *>(&function);
  if (map == nullptr) return nullptr;
  const autodiff::MapWithNumber &operation = map->operation();
  const bool scales = operation.op == ops::Op::MULTIPLY || (operation.op == ops::Op::DIVIDE && operation.side == 0);
  return scales ? &operation : nullptr;
}

/// Multiplies or divides each sample by a number of its own.
class ScaleEach final : public Function {
 public:
  ScaleEach(ops::Op op, std::span<const float> numbers) : op_(op), numbers_(numbers) { argument_count = 1; }

  void forward(Forward &call, std::span<Tensor> results) const override {
    const Tensor numbers = ops::upload(call.device(), Shape({}, static_cast<u32>(numbers_.size())), numbers_.data());
    call.save(numbers);
    results[0] = ops::map(op_, call.x(0), numbers);
  }
  void backward(Backward &call) const override { call.gx(0).add(ops::map(op_, call.gy(), call.saved[0])); }

 private:
  ops::Op op_;
  std::span<const float> numbers_;
};

}  // namespace primitiv::detail
