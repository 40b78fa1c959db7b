// Nodes, and the graph that records them for differentiation.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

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
class Node {
 public:
  Node() = default;
  Node(const Node &other);
  Node(Node &&other) noexcept
      : anchor_(std::exchange(other.anchor_, nullptr)), generation_(other.generation_), index_(other.index_) {}
  Node &operator=(Node other) noexcept;
  ~Node();

  bool valid() const;
  Graph &graph() const;
  /// The position of its operator in the graph, and which of that operator's results it is.
  std::uint32_t operator_id() const;
  std::uint32_t value_id() const;
  /// These three compute nothing.
  Shape shape() const;
  Device &device() const;
  ElementType type() const;

  /// Its Tensor, with no copy. That outlasts the graph.
  Tensor value() const;
  /// These evaluate the node, then act as Tensor's.
  float to_float() const;
  std::vector<float> to_vector() const;
  std::vector<std::uint32_t> to_ids() const;
  std::vector<std::uint32_t> argmax(std::uint32_t dim) const;
  std::vector<std::uint32_t> argmin(std::uint32_t dim) const;

  /// `graph().backward(*this)`.
  void backward() const;

 private:
  friend struct detail::NodeInternals;

  const detail::GraphAnchor *anchor_ = nullptr;
  std::uint64_t generation_ = 0;
  std::uint32_t index_ = 0;
};

/// Functions take Nodes, to be differentiated, or Tensors.
template <typename Var>
concept NodeOrTensor = std::same_as<Var, Node> || std::same_as<Var, Tensor>;

/// Records operations for differentiation. Shapes are checked when a node is made, and values are computed on demand.
/// An operation reads a parameter as it is when the operation is recorded, in the forward and in the backward pass.
/// A graph and its nodes belong to one thread at a time. Members that take a node throw unless it is a valid one of
/// this graph.
class Graph {
 public:
  /// While it lives, a graph is this thread's default, whatever the process-wide one is.
  class Scope {
   public:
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

  /// The process-wide default. Getting it throws while none is set; destroying it unsets it.
  static void set_default(Graph &graph);
  static Graph &get_default();
  static Graph &get_reference_or_default(Graph *graph) { return graph != nullptr ? *graph : get_default(); }

  /// Drops all operators and values, and invalidates all nodes.
  void clear();
  /// Records a user-defined operation and returns its results. Throws, changing nothing, if it refuses the arguments.
  std::vector<Node> add_operator(std::unique_ptr<Operator> &&op, const std::vector<Node> &args);
  /// The node's value, which stays until `clear`.
  const Tensor &forward(const Node &node);
  /// Adds the gradient of the sum of the node's elements to each parameter's. May be repeated.
  void backward(const Node &node);

  Shape get_shape(const Node &node) const;
  Device &get_device(const Node &node) const;
  std::uint32_t num_operators() const;
  /// The graph as Graphviz text. Throws unless `format` is "dot".
  std::string dump(const std::string &format) const;

 private:
  friend struct detail::NodeInternals;

  std::unique_ptr<detail::GraphState> state_;
};

}  // namespace primitiv
