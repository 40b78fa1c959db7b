// Nodes, and the graph that records them for differentiation.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "primitiv/graph/mixed_arguments.h"
#include "primitiv/graph/operator.h"
#include "primitiv/tensor/tensor.h"

namespace primitiv {

class Graph;

namespace detail {
struct GraphAnchor;
struct GraphState;
struct NodeInternals;
}  // namespace detail

/// A handle to a value in a Graph. It is invalid if default-built or moved from, or once its graph has been cleared or
/// destroyed; all members but `valid` then throw.
class PRIMITIV_API Node {
 public:
  Node() = default;
  Node(const Node &other);
  Node(Node &&other) noexcept
      : anchor_(std::exchange(other.anchor_, nullptr)), generation_(other.generation_), index_(other.index_) {}
  Node &operator=(Node other) noexcept;
  ~Node();

  /// Whether it still refers to a value of a live graph.
  bool valid() const;
  /// The graph that it was recorded in.
  Graph &graph() const;
  /// The position of its operator in the graph, counted from 0.
  std::uint32_t operator_id() const;
  /// Which of that operator's results it is.
  std::uint32_t value_id() const;
  /// The dims and the batch size of its value. Asking computes nothing.
  Shape shape() const;
  /// The device of its value. Asking computes nothing.
  Device &device() const;
  /// The type in which its value is stored. Asking computes nothing.
  ElementType type() const;

  /// Evaluates the node, and gives its value without a copy. The tensor stays valid after the graph is cleared.
  Tensor value() const;
  /// Evaluates the node, and gives its only element. Throws if there are several.
  float to_float() const;
  /// Evaluates the node, and gives all elements as floats, in storage order.
  std::vector<float> to_vector() const;
  /// Evaluates the node, and gives its ids as `Tensor::to_ids` does. Throws unless the type is U32.
  std::vector<std::uint32_t> to_ids() const;
  /// Evaluates the node, and gives the indices of its largest elements along `dim`, as `Tensor::argmax` does.
  std::vector<std::uint32_t> argmax(std::uint32_t dim) const;
  /// Evaluates the node, and gives the indices of its smallest elements along `dim`, as `Tensor::argmin` does.
  std::vector<std::uint32_t> argmin(std::uint32_t dim) const;

  /// Adds the gradient of the sum of its elements to each parameter's gradient, as `Graph::backward` does.
  void backward() const;

 private:
  friend struct detail::NodeInternals;

  const detail::GraphAnchor *anchor_ = nullptr;
  std::uint64_t generation_ = 0;
  std::uint32_t index_ = 0;
};

/// The two kinds of value that functions take: a Node, which can be differentiated, or a Tensor, which cannot. All
/// values in one call must be of the same kind.
template <typename Var>
concept NodeOrTensor = std::same_as<Var, Node> || std::same_as<Var, Tensor>;

/// Records operations for differentiation. Shapes are checked when a node is made, and values are computed on demand.
/// An operation reads a parameter as it is when the operation is recorded, in the forward and in the backward pass.
/// A graph and its nodes belong to one thread at a time. Members that take a node throw unless it is a valid one of
/// this graph.
class PRIMITIV_API Graph {
 public:
  /// While it lives, a graph is this thread's default, whatever the process-wide one is.
  class PRIMITIV_API Scope {
   public:
    /// Makes `graph` this thread's default, until the destructor restores the earlier one.
    explicit Scope(Graph &graph);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

   private:
    Graph *outer_;
  };

  Graph();
  Graph(const Graph &) = delete;
  Graph &operator=(const Graph &) = delete;
  ~Graph();

  /// Makes `graph` the default of the whole process, until it is destroyed.
  static void set_default(Graph &graph);
  /// The graph of this thread's innermost Scope, or else the default of the process. Throws if there is neither.
  static Graph &get_default();
  /// `*graph`, or `get_default()` if that is null.
  static Graph &get_reference_or_default(Graph *graph) { return graph != nullptr ? *graph : get_default(); }

  /// Drops all operators and values, and invalidates all nodes.
  void clear();
  /// Records a user-defined operation and returns its results. Throws, changing nothing, if it refuses the arguments.
  std::vector<Node> add_operator(std::unique_ptr<Operator> &&op, const std::vector<Node> &args);
  /// Evaluates the node. The reference stays valid until `clear`.
  const Tensor &forward(const Node &node);
  /// Adds the gradient of the sum of the node's elements to each parameter's. May be repeated.
  void backward(const Node &node);

  /// The shape of the node's value. Asking computes nothing.
  Shape get_shape(const Node &node) const;
  /// The device of the node's value. Asking computes nothing.
  Device &get_device(const Node &node) const;
  /// How many operators have been recorded since the last `clear`.
  std::uint32_t num_operators() const;
  /// The graph as Graphviz text. Throws unless `format` is "dot".
  std::string dump(const std::string &format) const;

 private:
  friend struct detail::NodeInternals;

  std::unique_ptr<detail::GraphState> state_;
};

}  // namespace primitiv
