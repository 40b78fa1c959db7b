#include "primitiv/nn/mixture_of_experts.h"

#include "primitiv/autodiff/routing.h"
#include "primitiv/functions/define.h"
#include "primitiv/nn/members.h"
#include "primitiv/tensor/ops/ragged_matmul.h"

namespace primitiv::nn {
namespace {

using autodiff::Dispatch;
using autodiff::SortAssignments;
using detail::apply;

constexpr const char *NAME = "MixtureOfExperts";

u32 checked_experts(u32 width, u32 hidden, u32 experts, u32 top_k) {
  PRIMITIV_REQUIRE(width > 0 && hidden > 0, "{}: the width and the hidden size must be at least 1, got {} and {}", NAME,
                   width, hidden);
  PRIMITIV_REQUIRE(top_k > 0 && top_k <= experts && experts <= ops::MOST_RAGGED_GROUPS,
                   "{}: needs 1 <= top_k <= experts <= {}, got a top_k of {} and {} experts", NAME,
                   ops::MOST_RAGGED_GROUPS, top_k, experts);
  return experts;
}

/// Moves columns between the order of the tokens and that of their experts; see autodiff/routing.h.
template <NodeOrTensor Var>
class Routing {
 public:
  explicit Routing(const Var &chosen) : choices_(chosen.shape()[0]), tokens_(chosen.shape()[1]) {
    const std::array arguments{&chosen};
    detail::apply_into<Var>(sorted_, {NAME, {1, choices_ * tokens_}, detail::TypeRule::exactly({ops::Type::U32})},
                            SortAssignments{}, arguments);
  }

  /// {width, tokens} gives {width, assignments}, and `combine` adds those up again.
  Var dispatch(const Var &x) const { return move(x, {false, choices_}, SortAssignments::TOKENS); }
  Var combine(const Var &x) const { return move(x, {true, choices_}, SortAssignments::TOKENS); }
  /// A number for each assignment, {choices, tokens}, gives {1, assignments}.
  Var reorder(const Var &x) const {
    return move(F::reshape(x, {1, choices_ * tokens_}), {false, 1}, SortAssignments::ORDER);
  }

 private:
  Var move(const Var &x, Dispatch how, SortAssignments::Result sources) const {
    const Shape shape{x.shape()[0], how.combines ? tokens_ : choices_ * tokens_};
    return apply<Var>({NAME, shape, {detail::Promotion::WIDEST, 1}}, how,
                      {&x, &sorted_[sources], &sorted_[SortAssignments::PLACES]});
  }

  u32 choices_, tokens_;
  std::array<Var, SortAssignments::RESULTS> sorted_;
};

}  // namespace

MixtureOfExperts::MixtureOfExperts(u32 width, u32 hidden, u32 experts, const MixtureOfExpertsOptions &options)
    : router(width, checked_experts(width, hidden, experts, options.top_k), false), options_(options) {
  add("router", router);
  if (options.gated) add_new(*this, "gate", gate, {width, hidden, experts}, fan_in_uniform(width));
  add_new(*this, "up", up, {width, hidden, experts}, fan_in_uniform(width));
  add_new(*this, "down", down, {hidden, width, experts}, fan_in_uniform(hidden));
}

template <NodeOrTensor Var>
Var MixtureOfExperts::operator()(const Var &x) {
  return route(x, false).output;
}

template <NodeOrTensor Var>
MixtureOfExperts::Result<Var> MixtureOfExperts::with_balance_loss(const Var &x) {
  return route(x, true);
}

template <NodeOrTensor Var>
MixtureOfExperts::Result<Var> MixtureOfExperts::route(const Var &x, bool wants_loss) {
  const Shape shape = x.shape();
  const u32 width = up.shape()[0], experts = up.shape()[2], top_k = options_.top_k;
  PRIMITIV_REQUIRE(shape[0] == width, "{}: dim 0 must have the layer's width, {}, got {}", NAME, width,
                   shape.to_string());
  const u32 length = shape.volume() / width, count = length * shape.batch();
  PRIMITIV_REQUIRE(count <= ops::MOST_RAGGED_COLUMNS / top_k, "{}: tokens times top_k must be at most {}, got {} x {}",
                   NAME, ops::MOST_RAGGED_COLUMNS, count, top_k);
  const Var tokens = F::reshape(F::batch::to_dim(F::reshape(x, {width, length}), 2), {width, count});

  const Var scores = F::softmax(F::cast(router(tokens), ElementType::F32), 0);
  const auto [best, chosen] = F::topk(scores, top_k, 0);
  const Var weights = options_.normalize && top_k > 1 ? best / F::sum(best, 0) : best;
  const Var sizes = F::reshape(F::sum(F::one_hot(F::flatten(chosen), 1, experts), 0), {experts});
  const Routing<Var> routing(chosen);

  const auto project = [&](Parameter &matrices, const Var &columns) {
    return F::grouped_matmul(F::permute_dims(parameter_like(x, matrices), {1, 0, 2}), columns, sizes);
  };
  const Var inputs = routing.dispatch(tokens), lifted = project(up, inputs), shares = routing.reorder(weights);
  const Var gates = gate.valid() ? project(gate, inputs) : Var();
  // The weights scale the hidden units and not the outputs, so the backward pass needs nothing after `lifted` and
  // `gates`. It computes the hidden units again, and not their product.
  const auto finish = [&](const Var &x_lifted) {
    const Var hidden = gates.valid() ? F::silu(gates) * x_lifted : F::gelu(x_lifted);
    return project(down, hidden * F::cast(shares, hidden.type()));
  };
  const Var mixed = routing.combine(F::recompute(finish, lifted));

  Result<Var> result{F::reshape(F::batch::from_dim(F::reshape(mixed, {width, length, shape.batch()}), 2), shape), {}};
  if (wants_loss) {
    const float scale = static_cast<float>(experts) / static_cast<float>(count * top_k);
    result.balance_loss = F::sum(F::mean(scores, 1) * sizes, 0) * scale;
  }
  return result;
}

#define DECLARE(V)                                    \
  template V MixtureOfExperts::operator()(const V &); \
  template MixtureOfExperts::Result<V> MixtureOfExperts::with_balance_loss(const V &);
PRIMITIV_INSTANTIATE(DECLARE)

}  // namespace primitiv::nn
