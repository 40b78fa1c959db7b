// Decides how work-items share out a loop, and splices its statements into a skeleton from kernels/loops/.
#include "primitiv/devices/gpu/codegen/loop_source.h"

#include <fmt/format.h>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"
#include "primitiv/devices/gpu/codegen/statements.h"

namespace primitiv::devices::gpu {
namespace {

using plan::Loop;
using plan::Op;

/// A smaller loop gains more from having many work-items than from wide accesses.
constexpr u32 MIN_VECTOR_LOOP = 1 << 15;
/// An atomic addition costs in proportion to the memory sectors that a warp touches, so neighbouring work-items add
/// neighbouring floats or vectors. A 16-bit source is then read only 8 bytes at a time, but it is just a fifth of the
/// traffic.
constexpr u32 WIDEST_ADDITION = 4;
/// Rows this short are not worth a barrier.
constexpr u32 LONGEST_SERIAL_ROW = 9;
/// It takes this many neighbouring rows to fill a memory transaction.
constexpr u32 MIN_NEIGHBOUR_ROWS = 8;

/// How many partial results of a work-item are reduced across the lanes at a time.
constexpr u32 MAX_COMBINED = 8;

enum Skeleton : std::uint8_t { MAPS, ROWS, EPILOGUE, BARE_STATEMENTS };

/// How many positions a work-item takes at a time, so that its accesses have 16 bytes. It must divide `length`.
u32 widest_span(const Loop &loop, const Target &target, u32 length, u32 most = 8) {
  if (target.serial || length % 4 != 0 || (loop.scatters() && !scatters_vectors(loop))) return 1;
  if (loop.scatters() && !loop.stores[0].replaces) {
    if (!target.adds_vectors) return 1;
    most = std::min(most, WIDEST_ADDITION);
  }
  return loop.has_narrow_access() && length % 8 == 0 ? most : 4;
}

std::string splice(const char *skeleton, const std::string &body) {
  constexpr std::string_view MARK = "/* BODY */";
  std::string text(kernel_file(skeleton));
  return text.replace(text.find(MARK), MARK.size(), body);
}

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

/// One of the loops of loops/map.cl.
class Map {
 public:
  Map(const Loop &loop, const Target &target, SourceBuilder &builder)
      : loop_(loop),
        statements_(loop, builder),
        width_(builder.literal(loop.size >= MIN_VECTOR_LOOP ? widest_span(loop, target, loop.size) : 1)),
        items_(builder.scalar(items())) {
    if (const u32 blocks = blocks_in_line(loop, width_.value); blocks > 0) {
      const Divisor divisor = Divisor::of(blocks);
      blocks_ = {builder.scalar(blocks), builder.scalar(divisor.multiplier), builder.scalar(divisor.shift)};
    }
  }

  u32 items() const { return loop_.size / width_.value; }

  std::string text() {
    const std::string item = blocks_.empty() ? "item"
                                             : fmt::format("in_blocks(item, {}, {}, {})", blocks_[0].text(),
                                                           blocks_[1].text(), blocks_[2].text());
    return in_turn(
        "item", items_.text(),
        fmt::format("uint i = {} * {};\n{}", item, width_.text(), flat_body(statements_, loop_, width_.value)));
  }

 private:
  const Loop &loop_;
  Statements statements_;
  Number width_, items_;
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

/// How many work-items share a row: enough to fill the device, and in a contiguous row to use whole transactions.
u32 choose_lanes(const Loop &loop, const Target &target, u32 width, u32 across) {
  const plan::Rows &rows = *loop.rows;
  if (target.serial || loop.scatters() || rows.length <= LONGEST_SERIAL_ROW || target.group_size == 1) return 1;
  const u32 for_device = std::bit_ceil(divide_up(target.resident_items, rows.count() / across));
  const u32 for_row = std::bit_ceil(divide_up(rows.part_length(), width));
  const u32 wanted = rows.inner == 1 ? std::max({for_device, for_row / 4, 8U}) : for_device;
  const u32 most = rows.inner == 1 ? target.group_size : target.group_size / MIN_NEIGHBOUR_ROWS;
  return std::max(std::min({wanted, for_row, most}), 2U);
}

/// A variable, and the operation that reduces it.
struct Partial {
  std::string variable, op;
};

std::string combine_lanes(std::span<const Partial> partials) {
  std::string text;
  for (std::size_t first = 0; first < partials.size(); first += MAX_COMBINED) {
    std::string offering, folding, taking;
    for (std::size_t i = 0; i < MAX_COMBINED && first + i < partials.size(); ++i) {
      const auto &[variable, op] = partials[first + i];
      offering += fmt::format("OFFER({}u, {}) ", i, variable);
      folding += fmt::format("FOLD({}u, {}) ", i, op);
      taking += fmt::format("TAKE({}u, {}, {}) ", i, op, variable);
    }
    text += fmt::format("COMBINE_LANES({}, {}, {})\n", offering, folding, taking);
  }
  return text;
}

std::string prefetch_function(const Loop &loop, Statements &statements) {
  std::string body;
  for (u32 t = 0; t < loop.terms.size(); ++t) {
    if (loop.terms[t].kind == plan::Term::Kind::LOAD && !loop.terms[t].per_row) body += statements.prefetch(t, "i");
  }
  return fmt::format("ALWAYS_INLINE void prefetch_loads(uint i, EPILOGUE_PARAMETERS) {{\n{}}}\n", body);
}

/// How loops/rows.cl shares out a loop. A work-item takes `width` positions of a contiguous row, or one of each of
/// `across` others.
struct RowLayout {
  RowLayout(const Loop &loop, const Target &target, SourceBuilder &builder) {
    const plan::Rows &rows = *loop.rows;
    const bool is_contiguous = rows.inner == 1;
    // In deterministic mode the width must not depend on the types in the loop, since those vary with what is fused
    // into it.
    if (is_contiguous) width = widest_span(loop, target, rows.length | rows.part_length(), loop.deterministic ? 4 : 8);
    if (rows.go_in_vectors() && !loop.deterministic) across = widest_span(loop, target, rows.inner);
    const u32 lanes = choose_lanes(loop, target, width, across), group_rows = target.group_size / lanes;
    has_lanes = lanes > 1;
    groups = divide_up(rows.count() / across, group_rows);

    // A value is a kernel argument if it can vary among loops of this form, and a literal if it cannot.
    const auto define = [&](const char *name, u32 value, bool varies) {
      macros.emplace_back(name, varies ? builder.scalar(value) : builder.literal(value));
    };
    define("WIDTH", width, false);
    define("ACROSS", across, false);
    define("ROWS", rows.count(), true);
    define("INNER", rows.inner, !is_contiguous);
    define("LENGTH", rows.length, true);
    define("PARTS", rows.parts, rows.parts > 1);
    define("PART_LENGTH", rows.part_length(), true);
    define("LANES", lanes, has_lanes);
    define("GROUP_ROWS", group_rows, has_lanes);
    define("LANE_SHIFT", is_contiguous ? 0 : std::countr_zero(group_rows), has_lanes && !is_contiguous);
    define("ROW_SHIFT", is_contiguous ? std::countr_zero(lanes) : 0, has_lanes && is_contiguous);
    shuffles = target.has_ampere && is_contiguous && target.group_size >= 32;
  }

  u32 width = 1, across = 1, groups;
  bool has_lanes, shuffles;
  std::vector<std::pair<const char *, Number>> macros;
};

/// A prologue has one store, which only the launch's first group makes. Each group keeps its values in `factors`.
std::string rows_text(const Loop &loop, const RowLayout &layout, Statements &statements, const Target &target,
                      bool is_prologue) {
  const u32 width = layout.width, across = layout.across;
  const Statements::Span row{"row", across}, span{"i", width * across};
  std::string text = fmt::format("#define SHUFFLES {:d}\n", layout.shuffles);
  for (const auto &[name, number] : layout.macros) text += fmt::format("#define {} {}\n", name, number.text());

  std::string body;
  std::size_t combined = 0;
  for (const plan::Phase &phase : loop.phases) {
    body += statements.evaluate(phase.row_terms, row);
    if (!phase.row_stores.empty()) {
      body += fmt::format("if (is_row && lane == 0u) {{\n{}}}\n", statements.store(phase.row_stores, row));
    }
    if (phase.stores.empty() && phase.reductions.empty()) continue;
    std::string sweep = statements.evaluate(phase.terms, span);
    std::vector<Partial> partials;
    const std::string stores = statements.store(phase.stores, span);
    sweep += is_prologue ? fmt::format("if (get_group_id(0) == 0) {{\n{}}}\n", stores) : stores;
    for (u32 lane = 0; is_prologue && !phase.stores.empty() && lane < width; ++lane) {
      sweep += fmt::format("factors[i + {}u] = {};\n", lane, statements.name(loop.stores[0].term, lane));
    }
    for (const u32 t : phase.reductions) {
      const plan::Term &term = loop.terms[t];
      const std::string op = fmt::format("op_{}", info(term.op).name);
      const char *neutral = term.op == Op::ADD ? "0.0f" : term.op == Op::MAX ? "-INFINITY" : "INFINITY";
      for (u32 lane = 0; lane < span.width; ++lane) {
        sweep +=
            fmt::format("{0} = {1}({0}, {2});\n", statements.name(t, lane), op, statements.name(term.inputs[0], lane));
      }
      for (u32 lane = 0; lane < across; ++lane) {
        body += fmt::format("float {} = {};\n", statements.name(t, lane), neutral);
        if (layout.has_lanes) partials.push_back({statements.name(t, lane), op});
      }
    }
    const bool only_loads = phase.stores.empty() && width == 1 && !target.serial;
    body += fmt::format("{} {{\n{}}}\n{}", only_loads ? "#pragma unroll 4\nFOR_COUNTED_POSITIONS" : "FOR_EACH_POSITION",
                        sweep, combine_lanes(partials));
    combined = std::clamp<std::size_t>(partials.size(), combined, MAX_COMBINED);
  }
  const std::string cells = combined > 0 ? fmt::format(" LOCAL float cells[{}u * GROUP_SIZE];", combined) : "";
  if (is_prologue) text += prefetch_function(loop, statements);
  return text + fmt::format("#define LOCAL_CELLS{}\n{}", cells, splice("loops/rows.cl", body));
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
  if (!loop.rows || is_atomic) return maps_source({&loop}, target);
  SourceBuilder builder(target, ROWS);
  const RowLayout layout(loop, target, builder);
  Statements statements(loop, builder, layout.across > 1);
  builder.source.groups = layout.groups;
  return builder.finish([&] { return rows_text(loop, layout, statements, target, false); });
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
    layout.emplace(*prologue, target, builder);
    statements.emplace_back(*prologue, builder);
  }
  return builder.finish([&] {
    std::string body;
    for (const u32 width : {1, 4}) body += epilogue_functions(steps, statements, sizes, width);
    std::string text = splice("loops/epilogue.cl", body);
    if (!layout) return text;
    text += fmt::format("#define PROLOGUE_FLOATS {}\n#define GROUP_SIZE {}\n", LONGEST_PROLOGUE, target.group_size);
    return text + rows_text(*prologue, *layout, statements.back(), target, true);
  });
}

LoopSource epilogue_statements(const plan::ProductStep &step, u32 width) {
  SourceBuilder builder({.dialect = Dialect::GLSL}, BARE_STATEMENTS);
  builder.literal(width);
  Statements statements(step.epilogue, builder);
  return builder.finish([&] { return flat_body(statements, step.epilogue, width); });
}

}  // namespace primitiv::devices::gpu
