#include "primitiv/functions/gradients.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "primitiv/functions/define.h"
#include "primitiv/graph/state.h"

namespace primitiv::functions {
namespace {

using namespace detail;

class Differentiation {
 public:
  Differentiation(const Node &y, const std::vector<Node> &xs) : state_(GraphState::of(y)) {
    u32 earliest = y.operator_id();
    for (const Node &x : xs) {
      require_numbers("grad", typing_of(x).type);
      terms_[key_of(x)];
      earliest = std::min(earliest, state_.operations[x.operator_id()].is_parameter ? 0 : x.operator_id());
    }
    const Key seed = key_of(y);
    find_path(ancestors(y.operator_id(), earliest));
    if (terms_.contains(seed)) terms_[seed].sum = constant_beside(y, 1, y.shape());
    std::for_each(path_.rbegin(), path_.rend(), [&](u32 id) { step_back(id); });
  }

  Node gradient(const Node &x) {
    const Node sum = total(state_.index_of(x, "grad"));
    return sum.valid() ? sum : constant_beside(x, 0, x.shape());
  }

 private:
  /// A parameter, or else an output of the graph.
  using Key = std::pair<const Parameter *, u32>;

  /// The terms of one gradient so far.
  struct Terms {
    void add(const Node &term) { sum = sum.valid() ? sum + term : term; }

    Node sum;
    /// The steps that give no other gradient, by the name of their operation. Those of one name run together, so that
    /// many slices or lookups of one value do not each make a gradient of its full size.
    std::map<std::string_view, std::vector<GraphState::BackwardStep>> waiting;
  };

  Key key_of(u32 index) const {
    const GraphState::Operation &source = state_.operations[state_.outputs[index].operation];
    return source.is_parameter ? Key(&*source.handle(), 0) : Key(nullptr, state_.original(index));
  }
  Key key_of(const Node &x) const { return key_of(state_.index_of(x, "grad")); }
  bool varies(u32 index) const { return terms_.contains(key_of(index)); }

  /// The operations from `earliest` on to which a gradient could flow back from `last`.
  std::set<u32> ancestors(u32 last, u32 earliest) const {
    std::set<u32> found;
    for (std::vector<u32> open{last}; !open.empty();) {
      const u32 id = open.back();
      open.pop_back();
      const GraphState::Operation &operation = state_.operations[id];
      if (id < earliest || (operation.keep & NO_GRADIENT) != 0 || !found.insert(id).second) continue;
      for (const u32 index : state_.arguments_of(operation)) open.push_back(state_.outputs[index].operation);
    }
    return found;
  }

  void find_path(const std::set<u32> &candidates) {
    for (const u32 id : candidates) {
      const GraphState::Operation &operation = state_.operations[id];
      if (std::ranges::none_of(state_.arguments_of(operation), [&](u32 index) { return varies(index); })) continue;
      path_.push_back(id);
      // In this order, a value that the graph has let go is made again from its own arguments, and only once.
      for (u32 index = operation.first_output; index < operation.first_output + operation.output_count(); ++index) {
        held_.push_back(state_.handle(index));
        terms_[key_of(index)];
      }
    }
  }

  /// Rounded as `backward` would; invalid if nothing has reached it.
  Node total(u32 index) {
    const Key key = key_of(index);
    const Type type = state_.outputs[index].typing.type;
    const bool is_rounded = key.first == nullptr && (type == Type::BF16 || type == Type::F16);
    Terms &terms = terms_[key];
    for (const auto &[name, steps] : std::exchange(terms.waiting, {})) terms.add(state_.differentiate(steps)[0]);
    return terms.sum.valid() && is_rounded ? cast(terms.sum, element_type(type)) : terms.sum;
  }

  void step_back(u32 id) {
    const GraphState::Operation &operation = state_.operations[id];
    GraphState::BackwardStep step{id, {}, std::vector<Node>(operation.output_count())};
    for (u32 i = 0; i < step.gys.size(); ++i) step.gys[i] = total(operation.first_output + i);
    if (std::ranges::none_of(step.gys, &Node::valid)) return;
    for (u32 i = 0; i < operation.argument_count(); ++i) {
      if (varies(state_.arguments_of(operation)[i])) step.wanted.push_back(i);
    }
    const auto terms_of = [&](u32 i) -> Terms & { return terms_[key_of(state_.arguments_of(operation)[i])]; };
    if (step.wanted.size() == 1) {
      terms_of(step.wanted[0]).waiting[operation.name()].push_back(step);
      return;
    }
    const std::vector<Node> gxs = state_.differentiate({&step, 1});
    for (std::size_t i = 0; i < gxs.size(); ++i) terms_of(step.wanted[i]).add(gxs[i]);
  }

  GraphState &state_;
  std::map<Key, Terms> terms_;  ///< For all that depends on an x.
  std::vector<u32> path_;
  std::vector<Node> held_;
};

}  // namespace

Node grad(const Node &y, const Node &x) { return grad(y, {x})[0]; }

std::vector<Node> grad(const Node &y, const std::vector<Node> &xs) {
  Differentiation differentiation(y, xs);
  std::vector<Node> gradients(xs.size());
  std::ranges::transform(xs, gradients.begin(), [&](const Node &x) { return differentiation.gradient(x); });
  return gradients;
}

}  // namespace primitiv::functions
