// What a Graph holds. Its records are small, since the time to work through a large graph is that of fetching them.
#pragma once

#include <atomic>
#include <unordered_map>

#include "primitiv/base/paged_vector.h"
#include "primitiv/graph/batching/batch.h"
#include "primitiv/graph/intern_table.h"
#include "primitiv/tensor/rng_replay.h"

namespace primitiv::detail {

/// Tells nodes whether their graph is as they knew it. It is never freed but passes to a later graph, so nodes need not
/// count their references.
struct GraphAnchor {
  std::atomic<std::uint64_t> generation = 0;
  GraphState *state = nullptr;
  GraphAnchor *next_idle = nullptr;
};

class GraphState {
 public:
  using u32 = std::uint32_t;

  static constexpr u32 NONE = Function::NONE;

  /// One result of an operation.
  struct Output {
    Output(const Placement &own_placement, Typing own_typing, u32 of, bool takes_gradient)
        : placement(&own_placement), operation(of), typing(own_typing), has_gradient(takes_gradient) {}

    const Shape &shape() const { return placement->shape; }
    Device &device() const { return *placement->device; }

    const Placement *placement;
    u32 operation;
    u32 uses = 1;  ///< Handles, readers not yet evaluated, and backward functions that need it. At 0 the value goes.
    Typing typing;
    bool has_gradient : 1, is_parameter : 1 = false;  ///< As its operation.
    bool is_external : 1 = false;  ///< Its value lives outside the graph, and `held` is a snapshot of it.
    bool holds_stack : 1 = false;
    bool is_finite : 1 = true;  ///< As far as the checking mode has seen.
    u32 stack = NONE;           ///< Where it lies, if its operation ran in a batch,
    u32 row = 0;                ///< and in which row. Of an external output: which result of its operation it is.
    u32 held = NONE;            ///< Where its value is. That of a row is made when it is first asked for.
  };

  struct Operation {
    Operation(Function &own, u32 output) : function(&own), first_output(output) {}

    const char *name() const { return function->name; }
    u32 argument_count() const { return function->argument_count; }
    u32 output_count() const { return function->output_count; }
    u32 region() const { return function->region; }
    /// Null if it is no parameter's, or that is gone.
    Parameter *parameter() const { return is_parameter ? handle().get() : nullptr; }
    const Handle<Parameter> &handle() const { return static_cast<ParameterSource *>(function)->parameter; }

    Function *function;  ///< Operations that may join one batch have the same.
    u32 first_argument = 0, first_output;
    u32 turn = NONE;   ///< When it first ran. The operations of one turn are a batch, or could have run by their ids.
    u32 place = 0;     ///< On an agenda.
    u32 saved = NONE;  ///< Where its by-products are kept.
    std::uint8_t keep = KEEP_NONE;
    bool is_parameter : 1 = false, may_join_batch : 1 = false;
    bool is_evaluated : 1 = false, is_differentiated : 1 = false;
    bool saves : 1 = false;         ///< Whether its forward function has by-products, be they kept or not.
    bool has_gradient : 1 = false;  ///< Whether anything that it depends on can take a gradient.
  };

  /// What is recorded while this lives is one region. It keeps only what it takes from outside, and the backward pass
  /// evaluates it again.
  class Recomputing {
   public:
    explicit Recomputing(GraphState &state);
    Recomputing(const Recomputing &) = delete;
    Recomputing &operator=(const Recomputing &) = delete;
    ~Recomputing();

   private:
    GraphState &state_;
    bool is_outermost_;
  };

  explicit GraphState(Graph &owner);
  GraphState(const GraphState &) = delete;
  GraphState &operator=(const GraphState &) = delete;
  ~GraphState();

  static GraphState &of(Graph &graph) { return *graph.state_; }
  static bool is_valid(const Node &node) {
    return node.anchor_ != nullptr && node.anchor_->generation.load(std::memory_order_relaxed) == node.generation_;
  }
  /// The state and the output of a valid node; throws for any other.
  static GraphState &of(const Node &node) {
    if (!is_valid(node)) refuse(node, "");
    return *node.anchor_->state;
  }
  static const Output &output(const Node &node) { return of(node).outputs[node.index_]; }
  /// Throws unless the node is a valid one of this graph.
  u32 index_of(const Node &node, const char *caller) const {
    if (node.anchor_ != anchor_ || !is_valid(node)) refuse(node, caller);
    return node.index_;
  }

  /// Appends an operation, and writes its results' handles. They have the signature's shape, or else `placements`.
  /// One that `has_gradient` has it whatever its arguments are.
  void add(const Signature &signature, NewFunction function, std::span<const Node *const> arguments,
           std::span<Node> results, std::span<const Placement> placements = {}, bool has_gradient = false);
  Node add(Parameter &parameter);
  void release(u32 index) {
    Output &output = outputs[index];
    if (--output.uses == 0 && (output.held != NONE || output.holds_stack)) let_go(output);
  }
  /// Of an external output, this is the present value and not the snapshot.
  const Tensor &evaluate(u32 index);
  /// The output that a node of an external value was made with, for any later snapshot of it. Otherwise `index`.
  u32 original(u32 index) const {
    const Output &output = outputs[index];
    return output.is_external ? operations[output.operation].first_output + output.row : index;
  }
  void backward(u32 index);
  /// Drops everything, and returns the devices that the graph has worked on.
  RecycledVector<std::shared_ptr<Runtime>> clear();

  // For gradients as Nodes, in derivative.cc.
  /// Computes the value again if the graph has let it go.
  Node handle(u32 index);
  /// The backward function of operation `id`, with a gradient for each result; an invalid one is zero.
  struct BackwardStep {
    u32 id;
    std::vector<u32> wanted;  ///< The arguments whose gradients it gives.
    std::vector<Node> gys;
  };
  /// The F32 gradients of the wanted arguments, summed over the steps, which must all want the same values.
  std::vector<Node> differentiate(std::span<const BackwardStep> steps);

  std::span<const u32> arguments_of(const Operation &operation) const {
    return {arguments_.data() + operation.first_argument, operation.argument_count()};
  }

  Graph *graph;
  PagedVector<Output> outputs;
  PagedVector<Operation> operations;

 private:
  using Tensors = SmallVector<const Tensor *, 4>;
  class BatchScheduler;
  class BackwardPass;
  class Derivative;

  /// Passes go against the order of memory, in steps that no processor foresees. So this fetches all that belongs to a
  /// page of operations when a pass first comes there.
  class Prefetcher {
   public:
    Prefetcher(const GraphState &state, u32 start) : state_(state) {
      if (state.operations.size() < LEAST_OPERATIONS) return;
      is_fetched_.resize(start / PAGE + 1);
      is_fetched_.back() = true;
    }
    /// The operation is no later than `start`.
    void reach(u32 id) {
      if (!is_fetched_.empty() && !is_fetched_[id / PAGE]) fetch(id / PAGE);
    }

   private:
    static constexpr u32 PAGE = 128, LEAST_OPERATIONS = 2048;  ///< A smaller graph stays in the cache.

    void fetch(u32 page);

    const GraphState &state_;
    RecycledVector<bool> is_fetched_;
  };

  struct Held {
    explicit Held(Tensor &&held) : value(std::move(held)) {}

    Tensor value;
    u32 spent_uses = 0;  ///< Those of the backward functions that have run.
    u32 next_free = NONE;
  };

  /// A region's second evaluation.
  struct Recomputed {
    u32 region = NONE;
    std::unordered_map<u32, Tensor> values;     ///< By output.
    std::unordered_map<u32, TensorList> saved;  ///< By operation.
  };

  /// Evaluates a region up to operation `last`, no earlier than `signal`. In recompute.cc.
  Recomputed recompute(u32 last, const Tensor &signal);
  [[noreturn]] static void refuse(const Node &node, const char *caller);
  Function &share(NewFunction function, const Signature &signature, std::span<const u32> arguments,
                  const Output &result, u32 output_count, u32 region);
  /// Its outputs are the last ones.
  Operation &append(Function &function, std::span<Node> results);
  /// Makes a default-built node a handle, without counting it.
  void bind(Node &node, u32 index) const;
  /// The value that an external output stands for, as it is now. Throws if its shape or its device has changed.
  const Tensor &present_value(const Output &output) const;
  /// Keeps `value` until `clear`, and returns its place in `held_`. `latest` is reused if it holds the same.
  u32 take_snapshot(const Tensor &value, u32 latest);
  /// The external output `index` if its snapshot is up to date, and otherwise a new one beside it that is.
  u32 up_to_date(u32 index);
  /// See `Batching::id`. It lies before the arguments.
  std::span<const u32> ids_of(const Operation &operation) const {
    return std::span(arguments_).first(operation.first_argument).last(operation.function->has_id ? 1 : 0);
  }
  bool keeps_argument(const Operation &operation, u32 i) const {
    if (operation.region() == NONE) return (operation.keep & (KEEP_X0 << std::min(i, 3U))) != 0;
    return operations[outputs[arguments_of(operation)[i]].operation].region() != operation.region();
  }
  void hold(Output &output, Tensor &&value);
  void let_go(Output &output);
  /// An invalid tensor if the graph has let it go.
  const Tensor &value_of(u32 index) {
    const Output &output = outputs[index];
    return output.held != NONE ? held_[output.held].value : output.holds_stack ? slice_row(index) : absent_;
  }
  const Tensor &slice_row(u32 index);
  Tensors argument_values(const Operation &operation);
  std::span<const Tensor> saved_by(const Operation &operation) const;
  /// Calls the forward function of operation `id`, with its own draws. Returns whether it has by-products.
  bool call_forward(u32 id, std::span<const Tensor *const> arguments, std::span<Tensor> results, TensorList *saved);
  void run_forward(u32 id);
  void finish(Operation &operation);
  /// Visits `last` and what it needs, each after its arguments.
  template <typename IsDone, typename Visit>
  void walk(u32 last, const IsDone &is_done, const Visit &visit);
  void evaluate_in_batches(u32 last);
  void count_pass();
  void warn_of_growth();

  // Batches, in batch.cc.
  /// `shared` marks the arguments that are the same for all members, even as different outputs.
  void run_batch(std::span<const u32> members, std::span<const bool> shared);
  /// Evaluates addition `id` from its terms, and skips the additions `within` it.
  void run_sum(u32 id, std::span<const u32> terms, std::span<const u32> within);
  void run(Batch batch);
  void hand_out(const Batch &batch, bool saves);
  void find_shares(Feed &feed, Arena &arena) const;
  Tensor join(Feed &feed);

  // The checking mode, in checking.cc. They take the id of an operation that has just run.
  void check_forward(u32 id, std::span<const Tensor *const> xs, std::span<const Tensor> results);
  void check_backward(u32 id, const Backward &call) const;
  std::string path_to(u32 id) const;

  GraphAnchor *anchor_;
  InternTable catalog_;
  std::vector<u32> arguments_;
  const Tensor absent_;
  PagedVector<Held> held_;
  u32 first_free_ = NONE;  ///< Of `held_`.
  PagedVector<TensorList> saved_;
  u32 open_region_ = NONE;
  ops::RngReplay::ByOperation draws_;
  std::unique_ptr<BatchScheduler> idle_agenda_;  ///< Kept for its memory.
  Arena batch_lists_;
  PagedVector<Batch> batches_;
  PagedVector<Stack> stacks_;
  u32 turn_ = 0;
  u32 waiting_samples_ = 0;  ///< The operations that may yet join a batch.
  /// By output. All are null between backward passes, which thus need not visit the whole graph.
  std::vector<std::unique_ptr<GradientAccumulator>> gradients_;
  /// The backward passes since `clear` that found the graph grown, and its size at the last of them.
  std::size_t growing_passes_ = 0, size_at_pass_ = 0;
  bool has_warned_ = false, has_warned_of_no_parameter_ = false;
};

}  // namespace primitiv::detail
