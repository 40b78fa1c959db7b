// The data of a Graph. recording.h appends to it, evaluator.h computes its values, and backward_pass.h its gradients.
// The records are small, since the time to work through a large graph is that of fetching them from memory.
#pragma once

#include <atomic>

#include "primitiv/base/index_range.h"
#include "primitiv/base/paged_vector.h"
#include "primitiv/graph/graph.h"
#include "primitiv/graph/intern_table.h"
#include "primitiv/tensor/rng_replay.h"

namespace primitiv::detail {

using autodiff::GradientAccumulator;
using autodiff::TensorList;
using IndexList = RecycledVector<u32>;

/// One result of an operation. A Node is the index of one.
struct Output {
  Output(const Placement &own_placement, Typing own_typing, u32 of, bool takes_gradient)
      : placement(&own_placement), operation(of), typing(own_typing), has_gradient(takes_gradient) {}

  const Shape &shape() const { return placement->shape; }
  Device &device() const { return *placement->device; }

  const Placement *placement;
  u32 operation;
  /// Counts its Nodes, its readers that are not yet evaluated, and the backward functions that read it. At 0 the graph
  /// drops its value.
  u32 uses = 1;
  Typing typing;
  bool has_gradient : 1;          ///< As its operation.
  bool is_parameter : 1 = false;  ///< As its operation.
  bool is_external : 1 = false;   ///< Its value lives outside the graph, and `stored` is a snapshot of that value.
  bool holds_stack : 1 = false;   ///< It counts among the holders of its stack.
  bool is_finite : 1 = true;      ///< As far as the checking mode has seen.
  u32 stack = NONE;               ///< If its operation ran in a batch: the stack that it is a row of.
  u32 row = 0;                    ///< That row. Of an external output: which result of its operation it is.
  u32 stored = NONE;              ///< Its place among the stored values. A row gets one when it is first read.
};

/// One call of a function on Nodes.
struct Operation {
  Operation(Function &own, u32 output) : function(&own), first_output(output) {}

  const char *name() const { return function->name; }
  u32 argument_count() const { return function->argument_count; }
  u32 output_count() const { return function->output_count; }
  IndexRange outputs() const { return {first_output, first_output + output_count()}; }
  u32 region() const { return function->region; }
  /// For a parameter's operation. Throws if the parameter has been destroyed.
  Parameter &parameter() const { return *static_cast<ParameterSource *>(function)->parameter; }

  Function *function;
  u32 first_argument = 0, first_output;
  /// Operations ran in the order of their stages, and within a stage either as one batch or in the order of their ids.
  u32 stage = NONE;
  u32 scheduler_item = 0;  ///< Its place in a BatchScheduler, if one has it.
  u32 saved = NONE;        ///< Its place among the saved tensors.
  bool is_parameter : 1 = false;
  bool has_gradient : 1 = false;  ///< It depends on something that `backward` gives a gradient.
  /// The graph keeps all that its backward function reads. Otherwise a backward pass computes that again.
  bool is_retained : 1 = false;
  bool may_join_batch : 1 = false;
  bool has_equivalents : 1 = false;  ///< Other operations give the same value, and a batch reads one for all.
  bool is_evaluated : 1 = false, is_differentiated : 1 = false;
  bool saves : 1 = false;  ///< Its forward function has called `save`, whether the tensors were kept or not.
};

static_assert(sizeof(Operation) <= 32 && sizeof(Output) <= 32);

struct StoredValue {
  explicit StoredValue(Tensor &&stored) : value(std::move(stored)) {}

  Tensor value;
  u32 spent_uses = 0;  ///< The uses by backward functions that have already run.
  u32 next_free = NONE;
};

/// One result of a batch. Each member's output is one of its samples, which are called rows here. Any further rows are
/// padding: they repeat the last member, and their gradient is zero.
struct Stack {
  Tensor value;
  u32 batch, rows;
  u32 holders = 0;  ///< The rows that are in use. At 0 the graph drops the value.
};

/// The part of a batch's argument that comes from one stack, or from no stack.
struct StackPart {
  u32 stack;
  std::span<const u32> rows;       ///< In the stack.
  std::span<const u32> positions;  ///< In the argument.
};

/// The outputs that make up one argument of a batch: one for each sample, or one for all.
struct BatchArgument {
  std::span<const u32> outputs;
  u32 samples;
  std::span<const StackPart> parts = {};  ///< If there are several outputs. Those that lie in no stack come last.
};

/// Operations with one function that ran as one, with a sample for each.
struct Batch {
  const Function *function;
  std::span<const u32> members;
  std::span<BatchArgument> arguments;
  u32 rows;  ///< The members and the padding.
  /// For sums of lists, whose terms are the samples of the one argument: the row that each term is added to.
  std::span<const u32> rows_of_terms = {};
  u32 first_stack = 0;
  /// What the backward function reads, if `is_retained`. The batch holds it in place of its members.
  TensorList argument_values = {}, results = {}, saved = {};
  bool is_retained = false, is_differentiated = false;
};

/// Tells nodes whether their graph is as they knew it. It is never freed but passes to a later graph, so nodes need not
/// count their references.
struct GraphAnchor {
  std::atomic<std::uint64_t> generation = 0;
  GraphState *state = nullptr;
  GraphAnchor *next_idle = nullptr;
};

class BatchScheduler;

struct GraphState {
  explicit GraphState(Graph &owner);
  GraphState(const GraphState &) = delete;
  GraphState &operator=(const GraphState &) = delete;
  ~GraphState();

  /// Drops everything, and returns the runtimes of the devices that the graph has worked on.
  RecycledVector<std::shared_ptr<Runtime>> clear();

  std::span<const u32> arguments_of(const Operation &operation) const {
    return {arguments.data() + operation.first_argument, operation.argument_count()};
  }
  /// See `Traits::id`. It lies just before the arguments.
  std::span<const u32> ids_of(const Operation &operation) const {
    return std::span(arguments).first(operation.first_argument).last(operation.function->traits.has_id ? 1 : 0);
  }
  Operation &producer_of(u32 index) { return operations[outputs[index].operation]; }
  const Operation &producer_of(u32 index) const { return operations[outputs[index].operation]; }
  /// For a later snapshot of an external value, the output that its Node names. Otherwise `index`.
  u32 original(u32 index) const {
    return outputs[index].is_external ? producer_of(index).first_output + outputs[index].row : index;
  }
  /// Warns, once, that the script probably never clears this graph.
  void warn_of_growth();

  Graph *graph;
  GraphAnchor *anchor;

  // What has been recorded.
  PagedVector<Operation> operations;
  PagedVector<Output> outputs;
  std::vector<u32> arguments;  ///< The outputs that the operations read, one operation after another.
  InternTable interned;
  u32 open_region = NONE;  ///< While `recompute` runs: the first operation that it has recorded.

  // What has been evaluated.
  PagedVector<StoredValue> stored;
  u32 first_free_stored = NONE;
  PagedVector<TensorList> saved;
  ops::RngReplay::DrawsByOperation draws;
  u32 stage = 0;

  // Automatic batching.
  u32 batchable_count = 0;  ///< The operations that may yet join a batch.
  PagedVector<Batch> batches;
  PagedVector<Stack> stacks;
  Arena batch_lists;
  std::shared_ptr<BatchScheduler> idle_scheduler;  ///< Kept for its memory.

  /// By output. All are null between backward passes, so that a pass need not visit the whole graph.
  std::vector<std::unique_ptr<GradientAccumulator>> gradients;

  // For warnings.
  std::size_t passes_on_grown_graph = 0, size_at_last_pass = 0;
  bool has_warned_of_growth = false, has_warned_of_no_parameter = false;
};

/// The private members of Node and Graph.
struct NodeInternals {
  static GraphState &state_of(Graph &graph) { return *graph.state_; }
  static bool is_valid(const Node &node) {
    return node.anchor_ != nullptr && node.anchor_->generation.load(std::memory_order_relaxed) == node.generation_;
  }
  /// These two throw if the node is invalid.
  static GraphState &state_of(const Node &node) {
    if (!is_valid(node)) refuse(node, "");
    return *node.anchor_->state;
  }
  static const Output &output_of(const Node &node) { return state_of(node).outputs[node.index_]; }
  /// The index of its output. Throws unless the node is a valid one of this graph.
  static u32 index_in(const GraphState &state, const Node &node, const char *caller) {
    if (node.anchor_ != state.anchor || !is_valid(node)) refuse(node, caller);
    return node.index_;
  }
  /// Makes a default-built node name an output, whose `uses` must already count it.
  static void bind(Node &node, const GraphState &state, u32 index) {
    node.anchor_ = state.anchor;
    node.generation_ = state.anchor->generation.load(std::memory_order_relaxed);
    node.index_ = index;
  }

 private:
  [[noreturn]] static void refuse(const Node &node, const char *caller);
};

}  // namespace primitiv::detail
