#include "primitiv/graph/graph.h"

#include "primitiv/graph/backward_pass.h"
#include "primitiv/graph/evaluator.h"
#include "primitiv/graph/values.h"
#include "primitiv/tensor/internals.h"

namespace primitiv {
namespace {

using detail::GraphState;
using detail::NodeInternals;

std::atomic<Graph *> default_graph = nullptr;
thread_local Graph *scoped_graph = nullptr;

const Tensor &evaluated(const Node &node) {
  GraphState &state = NodeInternals::state_of(node);
  return evaluate(state, NodeInternals::index_in(state, node, "Node"));
}

/// A Graphviz string that shows `text` as it is.
std::string quoted(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c == '\n' ? "\\n" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return out + '"';
}

}  // namespace

Node::Node(const Node &other) : anchor_(other.anchor_), generation_(other.generation_), index_(other.index_) {
  if (valid()) ++anchor_->state->outputs[index_].uses;
}

Node &Node::operator=(Node other) noexcept {
  std::swap(anchor_, other.anchor_);
  std::swap(generation_, other.generation_);
  std::swap(index_, other.index_);
  return *this;
}

Node::~Node() {
  if (valid()) release(*anchor_->state, index_);
}

bool Node::valid() const { return NodeInternals::is_valid(*this); }
Graph &Node::graph() const { return *NodeInternals::state_of(*this).graph; }
std::uint32_t Node::operator_id() const { return NodeInternals::output_of(*this).operation; }
std::uint32_t Node::value_id() const {
  return index_ - NodeInternals::state_of(*this).operations[operator_id()].first_output;
}
Shape Node::shape() const { return NodeInternals::output_of(*this).shape(); }
Device &Node::device() const { return NodeInternals::output_of(*this).device(); }
ElementType Node::type() const { return detail::element_type(NodeInternals::output_of(*this).typing.type); }
Tensor Node::value() const { return evaluated(*this); }
std::vector<std::uint32_t> Node::to_ids() const { return evaluated(*this).to_ids(); }
float Node::to_float() const { return evaluated(*this).to_float(); }
std::vector<float> Node::to_vector() const { return evaluated(*this).to_vector(); }
std::vector<std::uint32_t> Node::argmax(std::uint32_t dim) const { return evaluated(*this).argmax(dim); }
std::vector<std::uint32_t> Node::argmin(std::uint32_t dim) const { return evaluated(*this).argmin(dim); }
void Node::backward() const { graph().backward(*this); }

Graph::Scope::Scope(Graph &graph) : outer_(std::exchange(scoped_graph, &graph)) {}

Graph::Scope::~Scope() { scoped_graph = outer_; }

Graph::Graph() : state_(std::make_unique<GraphState>(*this)) {}

Graph::~Graph() {
  Graph *self = this;
  default_graph.compare_exchange_strong(self, nullptr);
  if (scoped_graph == this) scoped_graph = nullptr;
  // Nothing runs here: a global graph dies after main, when a driver may be gone.
  for (const auto &runtime : state_->clear()) runtime->flush_soon();
}

void Graph::set_default(Graph &graph) { default_graph = &graph; }

Graph &Graph::get_default() {
  Graph *graph = scoped_graph != nullptr ? scoped_graph : default_graph.load();
  PRIMITIV_REQUIRE(graph != nullptr, "Graph: there is no default graph; call Graph::set_default first");
  return *graph;
}

// The best moment to run a step: whatever only the graph held is now a temporary.
void Graph::clear() {
  for (const auto &runtime : state_->clear()) runtime->flush();
}

const Tensor &Graph::forward(const Node &node) {
  const std::uint32_t index = NodeInternals::index_in(*state_, node, "Graph::forward");
  ++state_->outputs[index].uses;
  return evaluate(*state_, index);
}

void Graph::backward(const Node &node) {
  backward_to_parameters(*state_, NodeInternals::index_in(*state_, node, "Graph::backward"));
}

Shape Graph::get_shape(const Node &node) const {
  return state_->outputs[NodeInternals::index_in(*state_, node, "Graph::get_shape")].shape();
}

Device &Graph::get_device(const Node &node) const {
  return state_->outputs[NodeInternals::index_in(*state_, node, "Graph::get_device")].device();
}

std::uint32_t Graph::num_operators() const { return static_cast<std::uint32_t>(state_->operations.size()); }

std::string Graph::dump(const std::string &format) const {
  PRIMITIV_REQUIRE(format == "dot", R"(Graph::dump: the only format is "dot", got "{}")", format);
  std::string text = "digraph ComputationGraph {\n";
  for (std::size_t id = 0; id < state_->operations.size(); ++id) {
    const detail::Operation &operation = state_->operations[id];
    text += fmt::format("  {} [label = {}];\n", id, quoted(operation.function->label()));
    for (const std::uint32_t index : state_->arguments_of(operation)) {
      const detail::Output &argument = state_->outputs[index];
      text += fmt::format("  {} -> {} [label = \"{}\"];\n", argument.operation, id, argument.shape().to_string());
    }
  }
  return text + "}\n";
}

}  // namespace primitiv
