// What a device runs: a program after fusion, as a graph of steps over numbered regions of memory.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "primitiv/plan/dependencies.h"

namespace primitiv::plan {

/// A region that the runtime binds anew for each run. Its start is aligned to 16 bytes.
struct Slot {
  enum class Kind : std::uint8_t {
    HOST,     ///< The run's host data. Always slot 0.
    INPUT,    ///< Holds the program's INPUT `value`. A step may overwrite it if the value is not kept.
    OUTPUT,   ///< `size` new cells.
    SCRATCH,  ///< `size` cells that the run's temporaries share.
  };

  Kind kind;
  u32 value = NONE;
  std::size_t size = 0;
};

/// A place in a slot. The offset counts elements of the type that is stored there.
struct Address {
  u32 slot = 0, offset = 0;
};

/// Where a kept value lies after the run.
struct Result {
  u32 value;
  Address address;
};

/// One number that a fused loop loads or computes at each position. A `per_row` term instead has one number for each
/// row, and its `view` maps the [inner, parts, outer] array of row results. If a per-position term names a per-row
/// term, each position gets the number of its own row.
struct Term {
  enum class Kind : std::uint8_t {
    LOAD,      ///< From `slot` through `view`.
    GATHER,    ///< As LOAD, displaced by the index in term inputs[0].
    CONSTANT,  ///< The float in run-time argument `argument`.
    POSITION,  ///< The index code of `view`'s address.
    RANDOM,    ///< This position's element of the draw whose arguments start at `argument`.
    PRODUCT,   ///< The step's product at this position.
    APPLY,     ///< `op` of the terms in `inputs`.
    REDUCE,    ///< `op` over the row of the per-position term inputs[0]. Always per row.
  };

  Kind kind;
  Op op = Op::COPY;
  bool per_row = false;
  u32 phase = 0;  ///< How many reductions lie, one after another, before this term; a REDUCE counts itself.
  u32 inputs[3] = {NONE, NONE, NONE};
  u32 argument = 0;
  u32 slot = 0;
  View view = {};
  Indexing indexing = {};
  Type type = Type::F32;  ///< Of what a LOAD or a GATHER reads.

  bool operator==(const Term &) const = default;
};

/// Writes a term through `view`, at each position or, for a per-row term, for each row. If `index` names a term, this
/// is a scatter, and the address is displaced by that index. Only positions of one row may scatter to the same address.
struct Store {
  u32 term;
  u32 slot;
  View view;
  u32 index = NONE;
  Indexing indexing = {};
  Type type = Type::F32;
  Op op = Op::COPY;  ///< For a scatter: COPY replaces what is there, and ADD or MAX combines with it.
  /// A scatter may name a LOAD term here, which no phase lists. It gives the coordinates along a row in an order that
  /// brings equal indices together. A kernel is free to visit the positions in that order.
  u32 order = NONE;
};

/// One sweep of a row kernel. First the per-row terms in `row_terms` are evaluated and `row_stores` written. Then for
/// each position `terms` are evaluated, `stores` written and the REDUCE terms in `reductions` fed. `terms` lists all
/// the per-position terms that this needs, so one may be evaluated again in a later phase.
struct Phase {
  std::vector<u32> row_terms, row_stores;
  std::vector<u32> terms, stores, reductions;
};

/// Fused elementwise work over `size` positions. Terms name only earlier terms. Without `rows` there is one phase and
/// nothing is per row. A store may overwrite what a LOAD reads at the same position and in no later phase, so for any
/// position a phase must finish its loads before it stores.
struct Loop {
  u32 size = 0;
  std::optional<Rows> rows;
  std::vector<Term> terms;
  std::vector<Store> stores;
  std::vector<Phase> phases;
  /// Whether the order of every sum must depend on sizes alone. In an epilogue, that includes the sums of the product.
  bool deterministic = false;

  bool scatters() const { return stores.size() == 1 && stores[0].index != NONE; }
  bool has_narrow_access() const {
    const auto is_narrow_access = [](const auto &access) { return is_narrow(access.type); };
    return std::ranges::any_of(terms, is_narrow_access) || std::ranges::any_of(stores, is_narrow_access);
  }
};

/// Consecutive elements of a slot. A step that the planner does not look into names its memory by these.
struct Array {
  u32 slot = 0, offset = 0, size = 0;
  Type type = Type::F32;

  Address address() const { return {slot, offset}; }
};

/// A matrix product or a convolution. Its result goes to the epilogue as the term PRODUCT, and is stored only by that.
struct ProductStep {
  Product product;
  Address a, b;
  Type a_type = Type::F32, b_type = Type::F32;
  /// Whether A is an input that no earlier step writes, so that a kernel may fetch it before those steps have ended.
  bool a_is_input = false;
  Loop epilogue;  ///< It has no rows.
  /// For a grouped product, the instruction's third operand, which says where each group ends.
  std::optional<Array> offsets = {};
};

struct AttentionStep {
  struct Operand {
    Array array;  ///< The whole value, since the number of keys that are read is known only at run time.
    u32 start;    ///< The element of the array from which the operand's strides count.

    Address address() const { return {array.slot, array.offset + start}; }
  };

  Attention sizes;
  u32 argument = 0;               ///< The first of its run-time arguments.
  std::vector<Operand> operands;  ///< In the order of Attention::Operand.
  Array result;
};

struct SortStep {
  Sorting sorting;
  Array input, result;
};

/// The work of one kernel. To add a kind, add it to `work`: the compiler then points out each `visit` that lacks it.
struct Step {
  /// Null if the step is of another kind.
  template <typename Kind>
  const Kind *as() const {
    return std::get_if<Kind>(&work);
  }

  /// Calls the one of `cases` that takes the step's kind.
  template <typename... Cases>
  auto visit(Cases... cases) const {
    return std::visit(Overloads<Cases...>{cases...}, work);
  }
  template <typename... Cases>
  auto visit(Cases... cases) {
    return std::visit(Overloads<Cases...>{cases...}, work);
  }

  /// The step's own loop or its product's epilogue. Null for the other kinds.
  const Loop *loop() const {
    const auto *product = as<ProductStep>();
    return product != nullptr ? &product->epilogue : as<Loop>();
  }

  std::variant<Loop, ProductStep, AttentionStep, SortStep> work;
  /// Whether it may share a launch with the step before it (horizontal fusion). Steps that are joined so are
  /// independent of each other. They are loops of one form, or any loops without rows, or products of equal geometry.
  bool joins_previous = false;
  std::string name;  ///< The operations that it came from.

 private:
  template <typename... Cases>
  struct Overloads : Cases... {
    using Cases::operator()...;
  };
};

struct Plan {
  std::vector<Slot> slots;
  std::vector<Result> results;
  std::vector<Step> steps;  ///< In an order that respects the dependencies.
  Dependencies dependencies;
};

/// What the planner must know of a device.
struct Limits {
  std::size_t largest_buffer = ~u32{0};  ///< In cells.
  u32 accesses = 32;                     ///< Loads and stores in one step, a product's operands included. At least 4.
  u32 terms = 128;                       ///< Instructions fused into one step.
  u32 parallel_rows = 1;                 ///< Long rows are split until a reduction has this many rows.
  u32 shortest_part = 4096;              ///< That makes no part shorter than this.
  u32 longest_part = 65536;              ///< A row that is longer than this is always split.
  u32 small_loop = 0;                    ///< Loops up to this size may be fused horizontally.
  std::uint64_t small_product = 0;       ///< So may matrix products of up to this many multiplications.
  u32 rematerialized_size = 1 << 23;     ///< A 16-bit activation of this size is recomputed rather than stored.
};

/// Fuses and schedules a program and places its values in memory, in time close to linear in its length.
Plan make_plan(Program program, const Limits &limits);

/// Text for people: `title` is one line on a step, and `describe` lists all instructions or steps in full.
std::string title(const Step &step);
std::string describe(const Program &program);
std::string describe(const Plan &plan);
/// A line for each node, with its predecessors.
std::string describe(const Dependencies &dependencies);

}  // namespace primitiv::plan
