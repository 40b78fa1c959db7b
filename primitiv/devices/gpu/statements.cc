#include "primitiv/devices/gpu/statements.h"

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

/// How many of a span's elements each access takes: 1, or the 4 or 8 of an aligned vector.
u32 vector_of(const View &view, Type type, u32 width) {
  if (view.rank == 0 || view.axes[0].stride != 1) return 1;
  for (u32 vector = std::min(width, per_vector(type)); vector >= 4; vector /= 2) {
    const auto is_aligned = [&](const View::Axis &axis) { return axis.stride % vector == 0; };
    if (keeps_together(view, vector) && view.offset % vector == 0 &&
        std::all_of(view.axes + 1, view.axes + view.rank, is_aligned)) {
      return vector;
    }
  }
  return 1;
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

bool scatters_vectors(const plan::Store &store) {
  return store.index != NONE && !store.replaces && store.indexing.stride % 4 == 0 &&
         vector_of(store.view, store.type, 4) == 4;
}

std::string Statements::word(const Word &word) {
  source_.words.push_back(word);
  return fmt::format("WORD({})", source_.words.size() - 1);
}

std::string Statements::name(u32 term, u32 lane) const {
  const Term &own = loop_.terms[term];
  return fmt::format("t{}_{}", term, (own.per_row && !spans_rows_) || own.kind == Term::Kind::CONSTANT ? 0 : lane);
}

const std::vector<std::string> &Statements::arguments_of(u32 term, u32 count) {
  std::vector<std::string> &words = arguments_[term];
  while (words.size() < count) {
    words.push_back(word({Word::Kind::ARGUMENT, loop_.terms[term].argument + static_cast<u32>(words.size())}));
  }
  return words;
}

// Strides of 0 and 1 are structure and go into the source. `slot` is NONE for a view of positions.
const Statements::Addressing &Statements::addressing(const View &view, u32 slot, Type type,
                                                     const plan::Indexing *indexing) {
  const auto [entry, is_new] = addressings_.try_emplace(&view);
  Addressing &words = entry->second;
  if (!is_new) return words;
  if (slot != NONE) {
    words.buffer = fmt::format("b{}", source_.buffers.size());
    words.number = source_.buffers.size();
    source_.buffers.push_back(slot);
    source_.cells.push_back(is_narrow(type) ? Cell::WORD : Cell::FLOAT);
  }
  words.offset = slot == NONE ? number(view.offset) : word({Word::Kind::ADDRESS, view.offset, slot, type});
  if (indexing != nullptr) {
    words.index_stride = number(indexing->stride);
    words.index_bound = number(indexing->bound);
  }
  for (u32 i = 0; i < view.rank; ++i) {
    const auto [size, stride] = view.axes[i];
    Addressing::Axis &axis = words.axes.emplace_back();
    axis.stride = stride <= 1 ? fmt::format("{}u", stride) : number(stride);
    if (i + 1 == view.rank) break;
    const Divisor divisor = Divisor::of(size);
    axis.size = number(size);
    axis.multiplier = number(divisor.multiplier);
    axis.shift = number(divisor.shift);
  }
  return words;
}

// Declares `variable`0, `variable`1, ...: the address of each position of the span.
std::string Statements::addresses(const View &view, const Addressing &words, const std::string &variable, Span span) {
  std::string text;
  for (u32 lane = 0; lane < span.width; ++lane) {
    const std::string own = variable + std::to_string(lane);
    const u32 together = keeps_together(view, span.width) ? span.width : keeps_together(view, 4) ? 4 : 1;
    if (const u32 past = lane % together; past > 0) {
      text += fmt::format("uint {} = {}{} + {}u * {};\n", own, variable, lane - past, past,
                          view.rank > 0 ? words.axes[0].stride : "0u");
      continue;
    }
    std::string rest = fmt::format("({} + {}u)", span.position, lane), sum = words.offset;
    for (u32 i = 0; i + 1 < view.rank; ++i) {
      const Addressing::Axis &axis = words.axes[i];
      const std::string next = fmt::format("{}_q{}", own, i);
      text += fmt::format("uint {} = quotient({}, {}, {});\n", next, rest, axis.multiplier, axis.shift);
      sum += fmt::format(" + ({} - {} * {}) * {}", rest, next, axis.size, axis.stride);
      rest = next;
    }
    if (view.rank > 0) sum += fmt::format(" + {} * {}", rest, words.axes.back().stride);
    text += fmt::format("uint {} = {};\n", own, sum);
  }
  return text;
}

Statements::Load Statements::load_narrow(u32 t, Span span) {
  const Term &term = loop_.terms[t];
  const Addressing &place = addressing(term.view, term.slot, term.type, nullptr);
  const u32 vector = vector_of(term.view, term.type, span.width), bits = 8 * bytes_of(term.type);
  const u32 per_word = std::min(vector, per_cell(term.type)), words = vector / per_word;
  Load load{addresses(term.view, place, fmt::format("a{}_", t), span), {}, {}};
  for (u32 lane = 0; lane < span.width; ++lane) {
    const std::string whole = fmt::format("v{}_{}", t, lane / vector);
    if (vector == 1) {
      load.fetch += fmt::format("uint {} = LOAD_BITS{}({}, a{}_{});\n", whole, bits, place.buffer, t, lane);
    } else if (lane % vector == 0) {
      load.fetch += fmt::format("uint{} {} = LOAD_WORDS{}({}, a{}_{} / {}u);\n", words > 1 ? std::to_string(words) : "",
                                whole, words, place.buffer, t, lane, vector);
    }
    if (lane % per_word == 0) {
      const std::string word = words > 1 ? fmt::format("{}.{}", whole, COMPONENTS[lane % vector / per_word]) : whole;
      load.words.push_back(fmt::format("w{}_{}", t, lane / per_word));
      load.fetch += fmt::format("uint {} = {};\n", load.words.back(), word);
    }
    load.unpack += fmt::format("float {} = widen_{}({} >> {});\n", name(t, lane), name_of(term.type), load.words.back(),
                               lane % per_word * bits);
  }
  return load;
}

Statements::Load Statements::load(u32 t, Span span) {
  if (is_narrow(loop_.terms[t].type)) return load_narrow(t, span);
  Load load{evaluate(t, span), {}, {}};
  for (u32 lane = 0; lane < span.width; ++lane) load.words.push_back(name(t, lane));
  return load;
}

// Stores `count` lanes from `first` on with one access.
std::string Statements::store_lanes(const plan::Store &store, const std::string &place, u32 first, u32 count) const {
  const Type type = store.type;
  std::string values;
  for (u32 i = 0; i < count; ++i) {
    const std::string value = name(store.term, first + i);
    const u32 shift = i % per_cell(type) * 8 * bytes_of(type);
    values += shift == 0 ? ", " : " | ";
    values += is_narrow(type) ? fmt::format("narrow_{}({}) << {}", name_of(type), value, shift) : value;
  }
  if (!is_narrow(type)) return fmt::format("STORE4({}{});\n", place, values);
  if (count == 1) return fmt::format("STORE_BITS{}({}{});\n", 8 * bytes_of(type), place, values);
  return fmt::format("STORE_WORDS{}({} / {}u{});\n", count / per_cell(type), place, count, values);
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
  switch (term.kind) {
    case Term::Kind::CONSTANT: return fmt::format("float {} = as_float({});\n", name(t, 0), arguments_of(t, 1)[0]);
    case Term::Kind::PRODUCT: {
      const auto product = [](u32) { return "product"; };
      return span.width > 1 ? unpack(product) : define(product);
    }
    case Term::Kind::RANDOM: {
      const auto &w = arguments_of(t, plan::DRAW_WORDS);
      const std::string draw = fmt::format("{}, {}, {}, {}", w[0], w[1], w[2], w[3]);
      if (span.width == 1) return define([&](u32) { return fmt::format("draw1({}, {})", span.position, draw); });
      return unpack([&](u32 lane) { return fmt::format("draw4(({} + {}u) >> 2, {})", span.position, lane, draw); });
    }
    case Term::Kind::POSITION:
      text = addresses(term.view, addressing(term.view, NONE, term.type, nullptr), at, span);
      return define([&](u32 lane) { return fmt::format("encode_index({}{})", at, lane); });
    case Term::Kind::LOAD: {
      if (is_narrow(term.type)) {
        const Load load = load_narrow(t, span);
        return load.fetch + load.unpack;
      }
      const Addressing &words = addressing(term.view, term.slot, term.type, nullptr);
      const u32 vector = vector_of(term.view, term.type, span.width);
      text = addresses(term.view, words, at, span);
      if (vector == 1)
        return define([&](u32 lane) { return element_at(term.type, words.buffer, at + std::to_string(lane)); });
      source_.cells[words.number] = Cell::VECTOR;
      return unpack([&](u32 lane) { return fmt::format("LOAD4({}, {}{})", words.buffer, at, lane); });
    }
    case Term::Kind::GATHER: {
      const Addressing &words = addressing(term.view, term.slot, term.type, &term.indexing);
      text = addresses(term.view, words, at, span);
      return define([&](u32 lane) {
        const std::string index = fmt::format("decode_index({})", name(term.inputs[0], lane));
        const std::string address = fmt::format("{}{} + {} * {}", at, lane, index, words.index_stride);
        return fmt::format("{} < {} ? {} : 0.0f", index, words.index_bound,
                           element_at(term.type, words.buffer, address));
      });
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

std::string Statements::store(std::span<const u32> stores, Span span, bool atomically) {
  std::string text;
  for (const u32 s : stores) {
    const plan::Store &store = loop_.stores[s];
    const Addressing &words =
        addressing(store.view, store.slot, store.type, store.index == NONE ? nullptr : &store.indexing);
    const std::string at = fmt::format("s{}_", s);
    const auto value = [&](u32 lane) { return name(store.term, lane); };
    text += addresses(store.view, words, at, span);
    if (atomically && store.index != NONE && !store.replaces) source_.cells[words.number] = Cell::WORD;
    const u32 vector = store.index == NONE ? vector_of(store.view, store.type, span.width) : 1;
    if (store.index == NONE && (vector > 1 || is_narrow(store.type))) {
      if (!is_narrow(store.type)) source_.cells[words.number] = Cell::VECTOR;
      for (u32 lane = 0; lane < span.width; lane += vector) {
        text += store_lanes(store, fmt::format("{}, {}{}", words.buffer, at, lane), lane, vector);
      }
      continue;
    }
    const bool adds_vector = atomically && span.width == 4 && scatters_vectors(store);
    if (adds_vector) {
      const auto index = [&](u32 lane) { return fmt::format("decode_index({})", name(store.index, lane)); };
      text += fmt::format("if ({0} == {1} && {0} == {2} && {0} == {3} && {0} < {4}) {{\n", index(0), index(1), index(2),
                          index(3), words.index_bound);
      text += fmt::format("ADD4_ATOMICALLY({}[{}0 + {} * {}], {}, {}, {}, {});\n}} else {{\n", words.buffer, at,
                          index(0), words.index_stride, value(0), value(1), value(2), value(3));
    }
    for (u32 lane = 0; lane < span.width; ++lane) {
      if (store.index == NONE) {
        text += fmt::format("{}[{}{}] = {};\n", words.buffer, at, lane, value(lane));
        continue;
      }
      const std::string index = fmt::format("decode_index({})", name(store.index, lane));
      const std::string address = fmt::format("({}{} + {} * {})", at, lane, index, words.index_stride);
      const std::string cell = fmt::format("{}[{}]", words.buffer, address);
      text += fmt::format("if ({} < {}) ", index, words.index_bound);
      if (is_narrow(store.type)) {
        text += store_lanes(store, fmt::format("{}, {}", words.buffer, address), lane, 1);
      } else if (atomically && !store.replaces) {
        text += fmt::format("ADD_ATOMICALLY({}, {});\n", cell, value(lane));
      } else {
        text += fmt::format("{} {}= {};\n", cell, store.replaces ? "" : "+", value(lane));
      }
    }
    if (adds_vector) text += "}\n";
  }
  // A store may overwrite what was loaded for a later one.
  return stores.size() > 1 ? fmt::format("AFTER_LOADS {{\n{}}}\n", text) : text;
}

}  // namespace primitiv::devices::gpu
