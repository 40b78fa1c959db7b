#include "primitiv/train/sparse_update.h"

#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/promotion.h"
#include "primitiv/train/optimizers.h"

namespace primitiv::detail {
namespace {

/// A dense update is faster if there is a slice of the gradient for more than one in so many rows,
constexpr ops::u32 MOST_TOUCHED_SHARE = 4;
/// or if the table has fewer elements than these. The second is for indices that the device must sort.
constexpr ops::u32 LEAST_SIZE = 1 << 18, LEAST_SIZE_TO_SORT = 1 << 21;

bool is_like(const Tensor &statistic, const Tensor &value) {
  return statistic.valid() && statistic.shape() == value.shape() && &statistic.device() == &value.device();
}

void ensure_master_weight(Parameter &parameter) {
  const Tensor &value = parameter.value();
  if (value.type() != ElementType::BF16 && value.type() != ElementType::F16) return;
  Tensor &master = ParameterState::statistics(parameter)[ParameterState::MASTER_WEIGHT];
  if (!is_like(master, value)) master = ops::resident(ops::cast(value, Type::F32));
}

}  // namespace

// A class that is derived from one of these may have another rule.
IdleRows idle_rows_of(const Optimizer &optimizer) {
  const std::type_info &type = typeid(optimizer);
  if (type == typeid(optimizers::SGD) || type == typeid(optimizers::AdaGrad)) return IdleRows::UNCHANGED;
  return type == typeid(optimizers::LazyAdam) ? IdleRows::SKIPPED : IdleRows::CHANGED;
}

UpdateScope update_scope(IdleRows idle_rows, const Parameter &parameter) {
  if (idle_rows == IdleRows::CHANGED || !parameter.valid()) return UpdateScope::ALL;
  const Tensor &gradient = parameter.gradient();
  if (!is_like(gradient, parameter.value())) return UpdateScope::ALL;
  if (ops::is_constant(gradient, 0)) return UpdateScope::NOTHING;
  const ops::SparseParts *parts = ops::sparse_parts(gradient);
  if (parts == nullptr) return UpdateScope::ALL;
  const Shape shape = parameter.shape();
  const bool pays = parts->count() * MOST_TOUCHED_SHARE <= shape[parts->axis] &&
                    shape.size() >= (ops::has_indices_on_host(*parts) ? LEAST_SIZE : LEAST_SIZE_TO_SORT);
  return pays || idle_rows == IdleRows::SKIPPED ? UpdateScope::ROWS : UpdateScope::ALL;
}

SparseUpdate::SparseUpdate(const std::vector<Parameter *> &parameters, const std::string &prefix) {
  std::vector<Tensor> sparse;
  for (Parameter *parameter : parameters) {
    ensure_master_weight(*parameter);
    sparse.push_back(parameter->gradient());
  }
  const std::vector<ops::IndexedSlices> gradients = ops::coalesce(sparse);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Table &table = tables_.emplace_back(Table{parameters[i], ParameterState::of(*parameters[i]), gradients[i]});
    const auto rows_of = [&](const Tensor &x) {
      return with_result_type(ops::gather(x, table.gradient.indices, table.gradient.axis), typing_of(x));
    };
    ParameterState rows = table.whole;
    rows.value = rows_of(rows.value);
    rows.gradient = table.gradient.values;
    rows.shape = rows.value.shape();
    for (auto &[name, statistic] : rows.stats) {
      const bool is_master = name == ParameterState::MASTER_WEIGHT && is_narrow(ops::type_of(rows.value));
      if (!(is_master || name.starts_with(prefix)) || !is_like(statistic, table.whole.value)) continue;
      statistic = rows_of(statistic);
      table.cut_statistics.push_back(name);
    }
    std::move(rows).move_into(*parameters[i]);
  }
}

void SparseUpdate::write_back() {
  for (const auto &[parameter, whole, gradient, cut_statistics] : tables_) {
    const auto updated = [&places = gradient](const Tensor &table, const Tensor &rows) {
      const Tensor base = ops::cast(table, ops::type_of(rows));
      return with_result_type(ops::update_slices(base, {rows, places.indices, places.axis}), typing_of(rows));
    };
    ParameterState state = ParameterState::of(*parameter);
    state.shape = whole.shape;
    state.value = updated(whole.value, state.value);
    for (const std::string &name : cut_statistics) {
      if (const auto found = state.stats.find(name); found != state.stats.end())
        found->second = updated(whole.stats.at(name), found->second);
    }
    const bool is_clipped = !TensorInternals::is_same_view(state.gradient, gradient.values);
    state.gradient =
        is_clipped ? ops::sparse(whole.shape, {gradient.axis, {state.gradient}, {gradient.indices}}) : whole.gradient;
    std::move(state).move_into(*parameter);
  }
}

}  // namespace primitiv::detail
