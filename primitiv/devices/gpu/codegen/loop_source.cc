// Decides how work-items share out a loop, and splices its statements into a skeleton from kernels/loops/.
#include "primitiv/devices/gpu/codegen/loop_source.h"

#include <fmt/format.h>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"
#include "primitiv/devices/gpu/codegen/rows_source.h"
#include "primitiv/devices/gpu/codegen/skeleton.h"

namespace primitiv::devices::gpu {
namespace {

using plan::Loop;

/// A smaller loop gains more from having many work-items than from wide accesses.
constexpr u32 MIN_VECTOR_LOOP = 1 << 15;
/// A tail makes another form of kernel, which only a large loop repays.
constexpr u32 MIN_LOOP_WITH_TAIL = 1 << 18;
/// A scatter of this size has work enough when each work-item takes a run of so many positions of a row.
constexpr u32 MIN_SCATTER_IN_RUNS = 1 << 21, SCATTER_RUN = 8;

enum Skeleton : std::uint8_t { MAPS, ROWS, SCATTER, EPILOGUE, BARE_STATEMENTS };

std::string flat_body(Statements &statements, const Loop &loop, u32 width) {
  const std::string terms = statements.evaluate(loop.phases[0].terms, {"i", width});
  return terms + statements.store(loop.phases[0].stores, {"i", width}, true);
}

/// How many positions apart a view that transposes has neighbouring elements; 0 for any other view.
u32 transposed_line(const plan::View &view) {
  u32 line = 1;
  for (u32 i = 0; i < view.rank && view.axes[0].stride > 1; line *= view.axes[i++].size) {
    if (view.axes[i].stride == 1) return line;
  }
  return 0;
}

/// For a map that transposes, the number of blocks in a line; otherwise 0. In such a map, 32 neighbouring work-items
/// take a block of 4 spans by 8 lines, so that both the loads and the stores are coalesced.
u32 blocks_in_line(const Loop &loop, u32 width) {
  u32 line = 0;
  for (const plan::Term &term : loop.terms) {
    if (term.kind == plan::Term::Kind::LOAD) line = std::max(line, transposed_line(term.view));
  }
  for (const plan::Store &store : loop.stores) line = std::max(line, transposed_line(store.view));
  const bool has_blocks = width > 1 && line > 4 * width && line % (4 * width) == 0 && loop.size / line % 8 == 0;
  return has_blocks ? line / width / 4 : 0;
}

/// Text that runs `body` and returns if `counter` is below `count`, and otherwise subtracts `count` from the counter.
std::string in_turn(const char *counter, const std::string &count, const std::string &body) {
  return fmt::format("if ({0} < {1}) {{\n{2}return;\n}}\n{0} -= {1};\n", counter, count, body);
}

/// A large map takes vectors whatever its size, and then the few positions that are left one by one.
u32 width_of_map(const Loop &loop, const Target &target) {
  if (loop.size < MIN_VECTOR_LOOP) return 1;
  const bool may_have_tail = loop.size >= MIN_LOOP_WITH_TAIL && !loop.scatters() && target.dialect != Dialect::GLSL;
  return widest_span(loop, target, may_have_tail ? 0 : loop.size);
}

/// One of the loops of loops/map.cl.
class Map {
 public:
  Map(const Loop &loop, const Target &target, SourceBuilder &builder)
      : loop_(loop),
        statements_(loop, builder),
        width_(builder.literal(width_of_map(loop, target))),
        spans_(builder.scalar(loop.size / width_.value)) {
    if (const u32 tail = loop.size % width_.value; builder.literal(tail > 0).value != 0) {
      tail_ = builder.scalar(tail);
    } else if (const u32 blocks = blocks_in_line(loop, width_.value); blocks > 0) {
      const Divisor divisor = Divisor::of(blocks);
      blocks_ = {builder.scalar(blocks), builder.scalar(divisor.multiplier), builder.scalar(divisor.shift)};
    }
  }

  u32 items() const { return loop_.size / width_.value + loop_.size % width_.value; }

  std::string text() {
    const std::string item = blocks_.empty() ? "item"
                                             : fmt::format("in_blocks(item, {}, {}, {})", blocks_[0].text(),
                                                           blocks_[1].text(), blocks_[2].text());
    std::string text = part(spans_, fmt::format("{} * {}", item, width_.text()), width_.value);
    if (tail_) text += part(*tail_, fmt::format("item + {} * {}", spans_.text(), width_.text()), 1);
    return text;
  }

 private:
  std::string part(Number items, const std::string &position, u32 width) {
    return in_turn("item", items.text(),
                   fmt::format("uint i = {};\n{}", position, flat_body(statements_, loop_, width)));
  }

  const Loop &loop_;
  Statements statements_;
  Number width_, spans_;
  std::optional<Number> tail_;
  std::vector<Number> blocks_;
};

/// Writes the epilogues as two functions. The first loads their inputs into a structure, and the second computes and
/// stores.
std::string epilogue_functions(const ProductSteps &steps, std::span<Statements> of_steps, std::span<const Number> sizes,
                               u32 width) {
  std::string all_loading, all_finishing;
  u32 most_loaded = 0;
  for (std::size_t s = 0; s < steps.size(); ++s) {
    const Loop &loop = steps[s]->epilogue;
    Statements &statements = of_steps[s];
    std::string loading, finishing;
    u32 loaded = 0;
    for (const u32 term : loop.phases[0].terms) {
      if (loop.terms[term].kind != plan::Term::Kind::LOAD) {
        finishing += statements.evaluate({&term, 1}, {"i", width});
        continue;
      }
      const Statements::Load load = statements.load(term, {"i", width});
      const bool is_packed = is_narrow(loop.terms[term].type);
      const char *keeping = is_packed ? "loaded->at[{}] = as_float({});\n" : "loaded->at[{}] = {};\n";
      const char *taking = is_packed ? "uint {1} = as_uint(loaded->at[{0}]);\n" : "float {1} = loaded->at[{0}];\n";
      loading += load.fetch;
      for (const std::string &variable : load.variables) {
        loading += fmt::format(fmt::runtime(keeping), loaded, variable);
        finishing += fmt::format(fmt::runtime(taking), loaded++, variable);
      }
      finishing += load.unpack;
    }
    finishing += statements.store(loop.phases[0].stores, {"i", width}, true);
    const bool is_last = s + 1 == steps.size();
    const std::string size = is_last ? "" : sizes[s].text();
    all_loading += is_last ? loading : in_turn("i", size, loading);
    all_finishing += is_last ? finishing : in_turn("i", size, finishing);
    most_loaded = std::max(most_loaded, loaded);
  }
  return fmt::format("#define LOADED_FLOATS{0} {1}\nLOAD({0}) {{\n{2}}}\nFINISH({0}, {3}) {{\n{4}}}\n", width,
                     most_loaded, all_loading, width == 1 ? "float" : "float4", all_finishing);
}

/// Whether an atomic scatter should take loops/scatter.cl. Neighbouring work-items need neighbouring rows for that.
bool scatters_in_runs(const Loop &loop, const Target &target) {
  const plan::Store &store = loop.stores[0];
  const bool is_large =
      loop.size >= MIN_SCATTER_IN_RUNS && loop.rows->inner >= MIN_NEIGHBOUR_ROWS && loop.rows->length >= SCATTER_RUN;
  return target.dialect != Dialect::GLSL && store.op == plan::Op::ADD && (is_large || store.order != plan::NONE);
}

LoopSource scatter_source(const Loop &loop, const Target &target) {
  const plan::Rows &rows = *loop.rows;
  const plan::Store &store = loop.stores[0];
  SourceBuilder builder(target, SCATTER);
  const Number width = builder.literal(widest_span(loop, target, rows.inner));
  const Number inner = builder.scalar(rows.inner), length = builder.scalar(rows.length);
  const u32 count = rows.inner / width.value * divide_up(rows.length, SCATTER_RUN) * rows.outer;
  const Number items = builder.scalar(count);
  Statements statements(loop, builder);
  builder.source.groups = divide_up(count, target.group_size);
  return builder.finish([&] {
    const Statements::Span span{"i", width.value};
    std::string body;
    if (store.order != plan::NONE) {
      body = fmt::format("{{\n{}i = first + decode_index({}) * INNER;\n}}\n",
                         statements.evaluate({&store.order, 1}, {"i", 1}), statements.name(store.order, 0));
    }
    body += statements.evaluate(loop.phases[0].terms, span) + statements.scatter_address(span);
    for (u32 lane = 0; lane < span.width; ++lane) {
      body += fmt::format("values[k][{}] = {};\n", lane, statements.name(store.term, lane));
    }
    return fmt::format(
        "#define WIDTH {}\n#define RUN {}u\n#define INNER {}\n#define LENGTH {}\n#define ITEMS {}\n#define TARGET "
        "{}\n{}",
        width.text(), SCATTER_RUN, inner.text(), length.text(), items.text(), statements.scatter_buffer(),
        splice("loops/scatter.cl", body));
  });
}

}  // namespace

plan::Limits limits_for(const Target &target) {
  plan::Limits limits;
  limits.parallel_rows = target.serial ? 1 : target.resident_items / 16;
  limits.shortest_part = 256;
  limits.longest_part = target.serial ? 4096 : 65536;
  // A CPU driver launches cheaply, and would pay for the second form of each kernel.
  limits.small_loop = target.serial ? 0 : 1 << 19;
  return limits;
}

std::string prelude(const Target &target) {
  std::string text = fmt::format(
      "#define IS_NVIDIA {:d}\n#define HAS_AMPERE {:d}\n#define INDEX_BIAS {}u\n#define INDEX_LIMIT {}u\n{}{}{}{}",
      target.nvidia, target.has_ampere, plan::INDEX_BIAS, plan::INDEX_LIMIT,
      kernel_file(target.dialect == Dialect::CUDA ? "dialects/cuda.cu" : "dialects/opencl.cl"),
      kernel_file("dialects/pointers.cl"), kernel_file("dialects/narrow.cl"), kernel_file("dialects/scalar.cl"));
  const char *parameters[] = {"float a", "float a, float b", "float a, float b, float c"};
  for (const plan::OpInfo &op : plan::OPS) {
    text +=
        fmt::format("static inline float op_{}({}) {{ return {}; }}\n", op.name, parameters[op.arity - 1], op.formula);
  }
  return text + (target.has_ampere ? "#define op_SIGMOID nvidia_sigmoid\n" : "");
}

std::string loop_heading(const Target &target, bool table) {
  return fmt::format("#define GROUP_SIZE {}\n#define HAS_TABLE {:d}\n{}", target.group_size, table,
                     kernel_file("loops/arguments.cl"));
}

LoopSource maps_source(const Loops &loops, const Target &target) {
  SourceBuilder builder(target, MAPS);
  std::vector<Map> maps;
  u32 items = 0;
  for (const Loop *loop : loops) items += maps.emplace_back(*loop, target, builder).items();
  builder.source.groups = divide_up(items, target.group_size);
  return builder.finish([&] {
    std::string body;
    for (Map &map : maps) body += map.text();
    return splice("loops/map.cl", body);
  });
}

LoopSource loop_source(const Loop &loop, const Target &target) {
  // A scatter adds either atomically, or in order with one work-item for each row.
  const bool is_atomic = loop.scatters() && !loop.deterministic && !target.serial;
  if (is_atomic && scatters_in_runs(loop, target)) return scatter_source(loop, target);
  if (!loop.rows || is_atomic) return maps_source({&loop}, target);
  SourceBuilder builder(target, ROWS);
  const RowLayout layout(loop, target, builder);
  Statements statements(loop, builder, layout.across > 1);
  builder.source.groups = layout.groups;
  return builder.finish([&] { return rows_text(loop, layout, statements, target); });
}

LoopSource epilogue_source(const ProductSteps &steps, const Target &target, const plan::Loop *prologue) {
  SourceBuilder builder(target, EPILOGUE);
  builder.scalar(1);  // ARG(0) is HAS_EPILOGUE of matmul/parameters.cl.
  builder.note(std::array<u32, 2>{static_cast<u32>(steps.size()), prologue != nullptr});
  std::vector<Statements> statements;
  std::vector<Number> sizes;
  for (const plan::ProductStep *step : steps) {
    statements.emplace_back(step->epilogue, builder);
    if (statements.size() < steps.size()) sizes.push_back(builder.scalar(step->epilogue.size));
  }
  std::optional<RowLayout> layout;
  if (prologue != nullptr) {
    layout.emplace(*prologue, target, builder, true);
    statements.emplace_back(*prologue, builder);
  }
  return builder.finish([&] {
    std::string body;
    for (const u32 width : {1, 4}) body += epilogue_functions(steps, statements, sizes, width);
    std::string text = splice("loops/epilogue.cl", body);
    if (!layout) return text;
    text += fmt::format("#define PROLOGUE_FLOATS {}\n#define GROUP_SIZE {}\n", LONGEST_PROLOGUE, target.group_size);
    return text + rows_text(*prologue, *layout, statements.back(), target);
  });
}

LoopSource epilogue_statements(const plan::ProductStep &step, u32 width) {
  SourceBuilder builder({.dialect = Dialect::GLSL}, BARE_STATEMENTS);
  builder.literal(width);
  Statements statements(step.epilogue, builder);
  return builder.finish([&] { return flat_body(statements, step.epilogue, width); });
}

}  // namespace primitiv::devices::gpu
