// Updates that cost only the rows of a table that have a gradient. For the time of the update, those rows stand in for
// the whole parameter. So clipping, master weights and the optimizers' rules need not know of sparse gradients.
#pragma once

#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/ops/sparse.h"
#include "primitiv/train/optimizer.h"

namespace primitiv::detail {

/// What an optimizer's rule does to a row that has no gradient.
enum class IdleRows {
  CHANGED,    ///< It may change the row or its statistics, as momentum does.
  UNCHANGED,  ///< Nothing, so skipping the row is only faster.
  SKIPPED,    ///< The rule is defined to skip it.
};
IdleRows idle_rows_of(const Optimizer &optimizer);

/// How much of a parameter an update without weight decay works on.
enum class UpdateScope { NOTHING, ROWS, ALL };
UpdateScope update_scope(IdleRows idle_rows, const Parameter &parameter);

class SparseUpdate {
 public:
  /// Cuts parameters whose scope is ROWS down to those rows, along with their master weights and the statistics whose
  /// names start with `prefix`.
  SparseUpdate(const std::vector<Parameter *> &parameters, const std::string &prefix);

  /// Makes the parameters whole again, with the rows as they are now. That is revocable, as by `ops::make_revocable`.
  void write_back();

 private:
  struct Table {
    Parameter *parameter;
    ParameterState whole;
    ops::IndexedSlices gradient;
    std::vector<std::string> cut_statistics = {};
  };

  std::vector<Table> tables_;
};

}  // namespace primitiv::detail
