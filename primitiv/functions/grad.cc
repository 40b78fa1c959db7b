#include "primitiv/functions/grad.h"

#include <algorithm>
#include <map>
#include <set>

#include "primitiv/core/graph_state.h"
#include "primitiv/functions/define.h"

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
    if (terms_.contains(seed)) terms_[seed] = constant_beside(y, 1, y.shape());
    std::for_each(path_.rbegin(), path_.rend(), [&](u32 id) { step_back(id); });
  }

  Node gradient(const Node &x) {
    const Node sum = total(state_.index_of(x, "grad"));
    return sum.valid() ? sum : constant_beside(x, 0, x.shape());
  }

 private:
  /// A parameter, or else an output of the graph.
  using Key = std::pair<const Parameter *, u32>;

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
    const Node &sum = terms_[key];
    return sum.valid() && is_rounded ? cast(sum, element_type(type)) : sum;
  }

  void step_back(u32 id) {
    const GraphState::Operation &operation = state_.operations[id];
    std::vector<Node> gys(operation.output_count());
    for (u32 i = 0; i < gys.size(); ++i) gys[i] = total(operation.first_output + i);
    if (std::ranges::none_of(gys, &Node::valid)) return;
    std::vector<u32> wanted;
    for (u32 i = 0; i < operation.argument_count(); ++i) {
      if (varies(state_.arguments_of(operation)[i])) wanted.push_back(i);
    }
    const std::vector<Node> gxs = state_.differentiate(id, wanted, gys);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      Node &sum = terms_[key_of(state_.arguments_of(operation)[wanted[i]])];
      sum = sum.valid() ? sum + gxs[i] : gxs[i];
    }
  }

  GraphState &state_;
  std::map<Key, Node> terms_;  ///< For all that depends on an x: the sum of its gradient's terms so far.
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
