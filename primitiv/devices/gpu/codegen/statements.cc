// Generates the C text of addresses, loads, arithmetic and stores. In that text, term t at lane l is the variable
// `t<t>_<l>`, and its address is `a<t>_<l>`.
#include "primitiv/devices/gpu/codegen/statements.h"

#include <fmt/format.h>

#include "primitiv/plan/philox.h"

namespace primitiv::devices::gpu {
namespace {

using plan::NONE;
using plan::Term;
using plan::Type;
using plan::View;

constexpr char COMPONENTS[] = "xyzw";

/// Whether a span's positions always lie on the first axis together.
bool keeps_together(const View &view, u32 width) { return view.rank <= 1 || view.axes[0].size % width == 0; }

bool combines(const plan::Store &store) { return store.op != plan::Op::COPY; }

/// Whether the index in a term is the same for each run of `count` positions.
bool repeats(const Term &index, u32 count) {
  const bool has_view = index.kind == Term::Kind::LOAD || index.kind == Term::Kind::POSITION;
  return has_view && index.view.rank > 0 && index.view.axes[0].stride == 0 && keeps_together(index.view, count);
}

/// The width of a term's or a store's memory accesses: 4 or 8 elements if they form aligned vectors, and otherwise 1.
/// `index` is the term that displaces the address, if there is one.
u32 vector_of(const plan::Loop &loop, const auto &access, u32 index, u32 width) {
  const View &view = access.view;
  if (view.rank == 0 || view.axes[0].stride != 1) return 1;
  for (u32 vector = std::min(width, per_vector(access.type)); vector >= 4; vector /= 2) {
    const auto is_aligned = [&](const View::Axis &axis) { return axis.stride % vector == 0; };
    if (keeps_together(view, vector) && view.offset % vector == 0 &&
        std::all_of(view.axes + 1, view.axes + view.rank, is_aligned) &&
        (index == NONE || (access.indexing.stride % vector == 0 && repeats(loop.terms[index], vector)))) {
      return vector;
    }
  }
  return 1;
}

/// The expression that reads `count` consecutive elements with one access. The macros are in kernels/dialects/.
std::string read_expression(Type type, const std::string &buffer, const std::string &address, u32 count) {
  if (!is_narrow(type))
    return count == 1 ? element_at(type, buffer, address) : fmt::format("LOAD4({}, {})", buffer, address);
  if (count == 1) return fmt::format("LOAD_BITS{}({}, {})", 8 * bytes_of(type), buffer, address);
  return fmt::format("LOAD_WORDS{}({}, {} / {}u)", count / per_cell(type), buffer, address, count);
}

}  // namespace

Divisor Divisor::of(u32 value) {
  const auto bits = static_cast<u32>(std::bit_width(value - 1));
  return {value, static_cast<u32>((((1ULL << bits) - value) << 32) / value + 1), std::max(bits, 1U) - 1};
}

std::string element_at(Type type, const std::string &buffer, const std::string &address) {
  if (!is_narrow(type)) return fmt::format("{}[{}]", buffer, address);
  return fmt::format("widen_{}(LOAD_BITS{}({}, {}))", name_of(type), 8 * bytes_of(type), buffer, address);
}

bool scatters_vectors(const plan::Loop &loop) { return vector_of(loop, loop.stores[0], loop.stores[0].index, 4) == 4; }

// Strides of 0 and 1 become literals in the source, and other numbers become kernel arguments. `slot` is NONE for a
// POSITION term, which reads no memory.
Statements::Access Statements::access_of(const auto &accessor, u32 slot, u32 index) {
  const View &view = accessor.view;
  Access access;
  access.together = keeps_together(view, 8) ? 8 : keeps_together(view, 4) ? 4 : 1;
  access.vector = slot == NONE ? 1 : vector_of(loop_, accessor, index, 8);
  builder_.note(std::array{static_cast<u32>(accessor.type), view.rank, access.together, access.vector});
  if (slot != NONE) access.buffer = builder_.buffer(slot, accessor.type);
  access.offset = slot == NONE ? builder_.scalar(view.offset)
                               : builder_.scalar({ScalarArgument::Kind::ADDRESS, view.offset, slot, accessor.type});
  if (index != NONE) {
    access.index_stride = builder_.scalar(accessor.indexing.stride);
    access.index_bound = builder_.scalar(accessor.indexing.bound);
  }
  for (u32 i = 0; i < view.rank; ++i) {
    const auto [size, stride] = view.axes[i];
    Access::Axis axis;
    axis.stride = stride <= 1 ? builder_.literal(stride) : builder_.scalar(stride);
    if (i + 1 < view.rank) {
      const Divisor divisor = Divisor::of(size);
      axis.size = builder_.scalar(size);
      axis.multiplier = builder_.scalar(divisor.multiplier);
      axis.shift = builder_.scalar(divisor.shift);
    }
    access.axes.push_back(axis);
  }
  return access;
}

Statements::Statements(const plan::Loop &loop, SourceBuilder &builder, bool spans_rows)
    : loop_(loop), builder_(builder), spans_rows_(spans_rows), terms_(loop.terms.size()) {
  builder.note(std::array<u32, 4>{spans_rows, static_cast<u32>(loop.terms.size()), static_cast<u32>(loop.stores.size()),
                                  static_cast<u32>(loop.phases.size())});
  for (std::size_t t = 0; t < loop.terms.size(); ++t) {
    const Term &term = loop.terms[t];
    builder.note(std::array<u32, 6>{static_cast<u32>(term.kind), static_cast<u32>(term.op), term.per_row,
                                    term.inputs[0], term.inputs[1], term.inputs[2]});
    const bool loads = term.kind == Term::Kind::LOAD || term.kind == Term::Kind::GATHER;
    if (loads || term.kind == Term::Kind::POSITION)
      terms_[t].access = access_of(term, loads ? term.slot : NONE, term.inputs[0]);
    terms_[t].first_argument = static_cast<u32>(builder.source.scalars.size());
    const u32 arguments =
        term.kind == Term::Kind::RANDOM ? plan::DRAW_ARGUMENTS : u32{term.kind == Term::Kind::CONSTANT};
    for (u32 i = 0; i < arguments; ++i) builder.scalar({ScalarArgument::Kind::ARGUMENT, term.argument + i});
  }
  for (const plan::Store &store : loop.stores) {
    builder.note(std::array<u32, 4>{store.term, store.index, static_cast<u32>(store.op), store.order});
    stores_.push_back(access_of(store, store.slot, store.index));
  }
  for (const plan::Phase &phase : loop.phases) {
    for (const auto *list : {&phase.row_terms, &phase.row_stores, &phase.terms, &phase.stores, &phase.reductions})
      builder.note(*list);
  }
}

std::string Statements::name(u32 term, u32 lane) const {
  const Term &own = loop_.terms[term];
  return fmt::format("t{}_{}", term, (own.per_row && !spans_rows_) || own.kind == Term::Kind::CONSTANT ? 0 : lane);
}

// Declares `variable`0, `variable`1, ...: the address of each position of the span.
std::string Statements::addresses(const Access &access, const std::string &variable, Span span) {
  std::string text;
  for (u32 lane = 0; lane < span.width; ++lane) {
    const std::string own = variable + std::to_string(lane);
    if (const u32 past = lane % access.together; past > 0) {
      const Number stride = access.axes.empty() ? Number() : access.axes[0].stride;
      text += fmt::format("uint {} = {}{} + {}u * {};\n", own, variable, lane - past, past, stride.text());
      continue;
    }
    std::string rest = fmt::format("({} + {}u)", span.position, lane), sum = access.offset.text();
    for (u32 i = 0; i + 1 < access.axes.size(); ++i) {
      const Access::Axis &axis = access.axes[i];
      const std::string next = fmt::format("{}_q{}", own, i);
      text += fmt::format("uint {} = quotient({}, {}, {});\n", next, rest, axis.multiplier.text(), axis.shift.text());
      sum += fmt::format(" + ({} - {} * {}) * {}", rest, next, axis.size.text(), axis.stride.text());
      rest = next;
    }
    if (!access.axes.empty()) sum += fmt::format(" + {} * {}", rest, access.axes[access.axes.size() - 1].stride.text());
    text += fmt::format("uint {} = {};\n", own, sum);
  }
  return text;
}

// Displaces each access's address by its index, and declares `variable`fits0, ..., which say whether the index is
// within bounds. An index that is out of bounds leaves the address at that of index 0.
std::string Statements::displacements(u32 index, const Access &access, const std::string &variable, Span span,
                                      u32 vector) const {
  std::string text;
  for (u32 lane = 0; index != NONE && lane < span.width; lane += vector) {
    text += fmt::format(
        "bool {0}fits{1} = decode_index({2}) < {3};\n{0}{1} += {0}fits{1} ? decode_index({2}) * {4} : 0u;\n", variable,
        lane, name(index, lane), access.index_bound.text(), access.index_stride.text());
  }
  return text;
}

// One access reads `vector` lanes. A narrow type is read as 32-bit words, which `unpack` then splits into floats.
Statements::Load Statements::load(u32 t, Span span) {
  const Term &term = loop_.terms[t];
  const Access &access = terms_[t].access;
  const u32 index = term.inputs[0];
  const bool is_packed = is_narrow(term.type);
  const u32 vector = std::min(access.vector, span.width);
  const u32 lanes_per_word = std::min(vector, per_cell(term.type)), words_per_access = vector / lanes_per_word;
  const char *word_type = is_packed ? "uint" : "float";
  const std::string access_type = words_per_access > 1 ? fmt::format("{}{}", word_type, words_per_access) : word_type;
  if (!is_packed && vector > 1) builder_.source.cells[access.buffer] = Cell::VECTOR;

  const std::string address = fmt::format("a{}_", t);
  Load load;
  load.fetch = addresses(access, address, span) + displacements(index, access, address, span, vector);
  for (u32 first = 0; first < span.width; first += vector) {
    const std::string loaded = fmt::format("v{}_{}", t, first / vector);
    load.fetch +=
        fmt::format("{} {} = {};\n", access_type, loaded,
                    read_expression(term.type, access.buffer_name(), address + std::to_string(first), vector));
    for (u32 i = 0; i < words_per_access; ++i) {
      std::string value = words_per_access > 1 ? fmt::format("{}.{}", loaded, COMPONENTS[i]) : loaded;
      // A gather whose index is out of bounds gives zero.
      if (index != NONE) value = fmt::format("{}fits{} ? {} : {}", address, first, value, is_packed ? "0u" : "0.0f");
      const std::string variable = is_packed ? fmt::format("w{}_{}", t, load.variables.size()) : name(t, first + i);
      load.fetch += fmt::format("{} {} = {};\n", word_type, variable, value);
      load.variables.push_back(variable);
    }
  }
  for (u32 lane = 0; is_packed && lane < span.width; ++lane) {
    const std::size_t shift = lane % lanes_per_word * 8 * bytes_of(term.type);
    load.unpack += fmt::format("float {} = widen_{}({} >> {});\n", name(t, lane), name_of(term.type),
                               load.variables[lane / lanes_per_word], shift);
  }
  return load;
}

std::string Statements::prefetch(u32 t, const char *position) {
  const Term &term = loop_.terms[t];
  const Access &place = terms_[t].access;
  return addresses(place, fmt::format("a{}_", t), {position, 1}) +
         fmt::format("PREFETCH((__global const {} *){} + a{}_0);\n",
                     !is_narrow(term.type)      ? "float"
                     : bytes_of(term.type) == 2 ? "ushort"
                                                : "uchar",
                     place.buffer_name(), t);
}

// Stores or combines `count` lanes from `first` on with one access.
std::string Statements::store_lanes(const plan::Store &store, const std::string &buffer, const std::string &address,
                                    u32 first, u32 count, bool atomically) const {
  const Type type = store.type;
  std::string values;
  for (u32 i = 0; i < count; ++i) {
    const std::string value = name(store.term, first + i);
    const u32 shift = i % per_cell(type) * 8 * bytes_of(type);
    values += shift == 0 ? ", " : " | ";
    values += is_narrow(type) ? fmt::format("narrow_{}({}) << {}", name_of(type), value, shift) : value;
  }
  if (is_narrow(type)) {
    if (count == 1) return fmt::format("STORE_BITS{}({}, {}{});\n", 8 * bytes_of(type), buffer, address, values);
    return fmt::format("STORE_WORDS{}({}, {} / {}u{});\n", count / per_cell(type), buffer, address, count, values);
  }
  const char *op = info(store.op).name;
  if (combines(store) && atomically)
    return fmt::format("{}{}_ATOMICALLY({}[{}]{});\n", op, count > 1 ? "4" : "", buffer, address, values);
  if (combines(store)) return fmt::format("{0}[{1}] = op_{2}({0}[{1}]{3});\n", buffer, address, op, values);
  if (count > 1) return fmt::format("STORE4({}, {}{});\n", buffer, address, values);
  return fmt::format("{}[{}] = {};\n", buffer, address, name(store.term, first));
}

std::string Statements::evaluate(u32 t, Span span) {
  const Term &term = loop_.terms[t];
  const std::string at = fmt::format("a{}_", t);
  std::string text;
  const auto define = [&](auto expression) {
    for (u32 lane = 0; lane < span.width; ++lane)
      text += fmt::format("float {} = {};\n", name(t, lane), expression(lane));
    return text;
  };
  // Each run of four lanes is one float4.
  const auto unpack = [&](auto vector_from) {
    for (u32 lane = 0; lane < span.width; lane += 4)
      text += fmt::format("float4 v{}_{} = {};\n", t, lane / 4, vector_from(lane));
    return define([&](u32 lane) { return fmt::format("v{}_{}.{}", t, lane / 4, COMPONENTS[lane % 4]); });
  };
  const auto argument = [&](u32 i) { return Number{terms_[t].first_argument + i, true}.text(); };
  switch (term.kind) {
    case Term::Kind::CONSTANT: return fmt::format("float {} = as_float({});\n", name(t, 0), argument(0));
    case Term::Kind::PRODUCT: {
      const auto product = [](u32) { return "product"; };
      return span.width > 1 ? unpack(product) : define(product);
    }
    case Term::Kind::RANDOM: {
      const std::string draw = fmt::format("{}, {}, {}, {}", argument(0), argument(1), argument(2), argument(3));
      if (span.width == 1) return define([&](u32) { return fmt::format("draw1({}, {})", span.position, draw); });
      return unpack([&](u32 lane) { return fmt::format("draw4(({} + {}u) >> 2, {})", span.position, lane, draw); });
    }
    case Term::Kind::POSITION:
      text = addresses(terms_[t].access, at, span);
      return define([&](u32 lane) { return fmt::format("encode_index({}{})", at, lane); });
    case Term::Kind::LOAD:
    case Term::Kind::GATHER: {
      const Load halves = load(t, span);
      return halves.fetch + halves.unpack;
    }
    default:
      return define([&](u32 lane) {
        std::string call = fmt::format("op_{}({}", info(term.op).name, name(term.inputs[0], lane));
        for (u32 i = 1; i < info(term.op).arity; ++i) call += ", " + name(term.inputs[i], lane);
        return call + ")";
      });
  }
}

std::string Statements::evaluate(std::span<const u32> terms, Span span) {
  std::string text;
  for (const u32 term : terms) text += evaluate(term, span);
  return text;
}

std::string Statements::scatter_address(Span span) const {
  return addresses(stores_[0], "s0_", {span.position, 1}) +
         displacements(loop_.stores[0].index, stores_[0], "s0_", span, span.width);
}

std::string Statements::store(std::span<const u32> stores, Span span, bool atomically) {
  std::string text;
  for (const u32 s : stores) {
    const plan::Store &store = loop_.stores[s];
    const Access &place = stores_[s];
    const std::string at = fmt::format("s{}_", s);
    const u32 vector = combines(store) && !atomically ? 1 : std::min(place.vector, span.width);
    if (!is_narrow(store.type) && vector > 1) builder_.source.cells[place.buffer] = Cell::VECTOR;
    if (combines(store) && atomically) builder_.source.cells[place.buffer] = Cell::WORD;
    text += addresses(place, at, span) + displacements(store.index, place, at, span, vector);
    for (u32 lane = 0; lane < span.width; lane += vector) {
      if (store.index != NONE) text += fmt::format("if ({}fits{}) ", at, lane);
      text += store_lanes(store, place.buffer_name(), at + std::to_string(lane), lane, vector, atomically);
    }
  }
  // One store may overwrite an input of another, so all loads must come first.
  return stores.size() > 1 ? fmt::format("AFTER_LOADS {{\n{}}}\n", text) : text;
}

}  // namespace primitiv::devices::gpu
