// Chooses how many work-items share a row, and writes each phase of the loop as a sweep over it.
#include "primitiv/devices/gpu/codegen/rows_source.h"

#include <fmt/format.h>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/skeleton.h"

namespace primitiv::devices::gpu {
namespace {

using plan::Loop;
using plan::Op;

/// Rows this short are not worth a barrier.
constexpr u32 LONGEST_SERIAL_ROW = 9;
/// How many partial results of a work-item are reduced across the lanes at a time.
constexpr u32 MAX_COMBINED = 8;
/// A work-item holds loaded numbers in at most so many registers, for at most so many iterations of a sweep. Each count
/// of iterations needs a kernel of its own, which pays only for a loop of some size.
constexpr u32 MAX_HELD_WORDS = 48, MAX_HELD_ITERATIONS = 16, MIN_HOLDING_LOOP = 1 << 18;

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

/// The loads that several sweeps need, if all of them fit in registers. Those that repeat elements stay in the cache.
std::vector<u32> loads_to_hold(const Loop &loop, const Target &target, u32 iterations, u32 span) {
  if (target.serial || target.dialect == Dialect::GLSL || loop.size < MIN_HOLDING_LOOP) return {};
  std::vector<u32> held;
  u32 words = 0;
  for (u32 t = 0; t < loop.terms.size(); ++t) {
    const plan::Term &term = loop.terms[t];
    const auto needs_it = [&](const plan::Phase &phase) { return std::ranges::count(phase.terms, t) > 0; };
    const bool repeats =
        std::ranges::count(std::span(term.view.axes, term.view.rank), 0, &plan::View::Axis::stride) > 0;
    if (term.kind != plan::Term::Kind::LOAD || repeats || std::ranges::count_if(loop.phases, needs_it) < 2) continue;
    held.push_back(t);
    words += iterations * divide_up(span, per_cell(term.type));
  }
  return iterations <= MAX_HELD_ITERATIONS && words <= MAX_HELD_WORDS ? held : std::vector<u32>();
}

class RowsWriter {
 public:
  RowsWriter(const Loop &loop, const RowLayout &layout, Statements &statements, const Target &target)
      : loop_(loop),
        layout_(layout),
        statements_(statements),
        target_(target),
        row_{"row", layout.across},
        span_{"i", layout.width * layout.across},
        from_registers_(loop.terms.size()) {}

  std::string text() {
    std::string heading = fmt::format("#define SHUFFLES {:d}\n", layout_.shuffles);
    for (const auto &[name, number] : layout_.macros) heading += fmt::format("#define {} {}\n", name, number.text());
    hold_loads();
    for (const plan::Phase &phase : loop_.phases) add_phase(phase);
    const std::string cells = combined_ > 0 ? fmt::format(" LOCAL float cells[{}u * GROUP_SIZE];", combined_) : "";
    if (layout_.is_prologue) heading += prefetch_function(loop_, statements_);
    return heading + fmt::format("#define LOCAL_CELLS{}\n{}", cells, splice("loops/rows.cl", body_));
  }

 private:
  void hold_loads() {
    std::string loading;
    for (const u32 t : layout_.held) {
      const Statements::Load load = statements_.load(t, span_);
      const char *type = is_narrow(loop_.terms[t].type) ? "uint" : "float";
      loading += load.fetch;
      for (const std::string &variable : load.variables) {
        body_ += fmt::format("{} held_{}[ITERATIONS];\n", type, variable);
        loading += fmt::format("held_{0}[n] = {0};\n", variable);
        from_registers_[t] += fmt::format("{0} {1} = held_{1}[n];\n", type, variable);
      }
      from_registers_[t] += load.unpack;
    }
    if (!loading.empty()) body_ += fmt::format("#pragma unroll\nFOR_HELD_POSITIONS {{\n{}}}\n", loading);
  }

  const char *sweep_heading(const plan::Phase &phase) const {
    if (!layout_.held.empty()) return "#pragma unroll\nFOR_HELD_POSITIONS";
    const bool only_loads = phase.stores.empty() && layout_.width == 1 && !target_.serial;
    return only_loads ? "#pragma unroll 4\nFOR_COUNTED_POSITIONS" : "FOR_EACH_POSITION";
  }

  std::string stores_of(const plan::Phase &phase) {
    std::string stores = statements_.store(phase.stores, span_);
    if (!layout_.is_prologue) return stores;
    stores = fmt::format("if (get_group_id(0) == 0) {{\n{}}}\n", stores);
    for (u32 lane = 0; !phase.stores.empty() && lane < layout_.width; ++lane) {
      stores += fmt::format("factors[i + {}u] = {};\n", lane, statements_.name(loop_.stores[0].term, lane));
    }
    return stores;
  }

  void add_phase(const plan::Phase &phase) {
    body_ += statements_.evaluate(phase.row_terms, row_);
    if (!phase.row_stores.empty()) {
      body_ += fmt::format("if (is_row && lane == 0u) {{\n{}}}\n", statements_.store(phase.row_stores, row_));
    }
    if (phase.stores.empty() && phase.reductions.empty()) return;
    std::string sweep;
    for (const u32 t : phase.terms) {
      sweep += from_registers_[t].empty() ? statements_.evaluate({&t, 1}, span_) : from_registers_[t];
    }
    sweep += stores_of(phase);
    std::vector<Partial> partials;
    for (const u32 t : phase.reductions) {
      const plan::Term &term = loop_.terms[t];
      const std::string op = fmt::format("op_{}", info(term.op).name);
      const char *neutral = term.op == Op::ADD ? "0.0f" : term.op == Op::MAX ? "-INFINITY" : "INFINITY";
      for (u32 lane = 0; lane < span_.width; ++lane) {
        sweep += fmt::format("{0} = {1}({0}, {2});\n", statements_.name(t, lane), op,
                             statements_.name(term.inputs[0], lane));
      }
      for (u32 lane = 0; lane < layout_.across; ++lane) {
        body_ += fmt::format("float {} = {};\n", statements_.name(t, lane), neutral);
        if (layout_.has_lanes) partials.push_back({statements_.name(t, lane), op});
      }
    }
    body_ += fmt::format("{} {{\n{}}}\n{}", sweep_heading(phase), sweep, combine_lanes(partials));
    combined_ = std::clamp<std::size_t>(partials.size(), combined_, MAX_COMBINED);
  }

  const Loop &loop_;
  const RowLayout &layout_;
  Statements &statements_;
  const Target &target_;
  const Statements::Span row_, span_;
  std::vector<std::string> from_registers_;  ///< For each held term, the text that declares it within a sweep.
  std::string body_;
  std::size_t combined_ = 0;
};

}  // namespace

RowLayout::RowLayout(const Loop &loop, const Target &target, SourceBuilder &builder, bool as_prologue)
    : is_prologue(as_prologue) {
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
  const u32 iterations = std::bit_ceil(divide_up(rows.part_length(), lanes * width));
  if (!is_prologue) held = loads_to_hold(loop, target, iterations, width * across);
  define("ITERATIONS", held.empty() ? 0 : iterations, false);
  builder.note(held);
  shuffles = target.has_ampere && is_contiguous && target.group_size >= 32;
}

std::string rows_text(const Loop &loop, const RowLayout &layout, Statements &statements, const Target &target) {
  return RowsWriter(loop, layout, statements, target).text();
}

}  // namespace primitiv::devices::gpu
