#include "primitiv/devices/gpu/statements.h"

#include <fmt/format.h>

#include "primitiv/plan/philox.h"

namespace primitiv::devices::gpu {
namespace {

using plan::NONE;
using plan::Term;
using plan::View;

constexpr char COMPONENTS[] = "xyzw";

/// Whether four positions from a multiple of 4 always lie on the first axis together.
bool keeps_fours(const View &view) { return view.rank <= 1 || view.axes[0].size % 4 == 0; }

/// Whether they are also one aligned vector.
bool is_vector(const View &view) {
  const auto is_aligned = [](const View::Axis &axis) { return axis.stride % 4 == 0; };
  return view.rank > 0 && keeps_fours(view) && view.axes[0].stride == 1 && view.offset % 4 == 0 &&
         std::all_of(view.axes + 1, view.axes + view.rank, is_aligned);
}

}  // namespace

std::string Statements::word(const Word &word) {
  source_.words.push_back(word);
  return fmt::format("WORD({})", source_.words.size() - 1);
}

std::string Statements::name(u32 term, u32 lane) const {
  const Term &own = loop_.terms[term];
  return fmt::format("t{}_{}", term, own.per_row || own.kind == Term::Kind::CONSTANT ? 0 : lane);
}

const std::vector<std::string> &Statements::arguments_of(u32 term, u32 count) {
  std::vector<std::string> &words = arguments_[term];
  while (words.size() < count) {
    words.push_back(word({Word::Kind::ARGUMENT, loop_.terms[term].argument + static_cast<u32>(words.size())}));
  }
  return words;
}

// Strides of 0 and 1 are structure and go into the source. `slot` is NONE for a view of positions.
const Statements::Addressing &Statements::addressing(const View &view, u32 slot, const plan::Indexing *indexing) {
  const auto [entry, is_new] = addressings_.try_emplace(&view);
  Addressing &words = entry->second;
  if (!is_new) return words;
  if (slot != NONE) {
    words.buffer = fmt::format("b{}", source_.buffers.size());
    words.number = source_.buffers.size();
    source_.buffers.push_back(slot);
    source_.cells.push_back(Cell::FLOAT);
  }
  words.offset = slot == NONE ? number(view.offset) : word({Word::Kind::ADDRESS, view.offset, slot});
  if (indexing != nullptr) {
    words.index_stride = number(indexing->stride);
    words.index_bound = number(indexing->bound);
  }
  for (u32 i = 0; i < view.rank; ++i) {
    const auto [size, stride] = view.axes[i];
    Addressing::Axis &axis = words.axes.emplace_back();
    axis.stride = stride <= 1 ? fmt::format("{}u", stride) : number(stride);
    if (i + 1 == view.rank) break;
    const auto bits = static_cast<u32>(std::bit_width(size - 1));
    axis.size = number(size);
    axis.multiplier = number(static_cast<u32>((((1ULL << bits) - size) << 32) / size + 1));
    axis.shift = number(bits - 1);
  }
  return words;
}

// Declares `variable`0, `variable`1, ...: the address of each position of the span.
std::string Statements::addresses(const View &view, const Addressing &words, const std::string &variable, Span span) {
  std::string text;
  for (u32 lane = 0; lane < span.width; ++lane) {
    const std::string own = variable + std::to_string(lane);
    if (lane > 0 && keeps_fours(view)) {
      text +=
          fmt::format("uint {} = {}0 + {}u * {};\n", own, variable, lane, view.rank > 0 ? words.axes[0].stride : "0u");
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

std::string Statements::evaluate(u32 t, Span span) {
  const Term &term = loop_.terms[t];
  const std::string at = fmt::format("a{}_", t);
  std::string text;
  const auto define = [&](auto expression) {
    for (u32 lane = 0; lane < span.width; ++lane)
      text += fmt::format("float {} = {};\n", name(t, lane), expression(lane));
    return text;
  };
  const auto unpack = [&](const std::string &vector) {
    text += fmt::format("float4 v{} = {};\n", t, vector);
    return define([&](u32 lane) { return fmt::format("v{}.{}", t, COMPONENTS[lane]); });
  };
  switch (term.kind) {
    case Term::Kind::CONSTANT: return fmt::format("float {} = as_float({});\n", name(t, 0), arguments_of(t, 1)[0]);
    case Term::Kind::PRODUCT: return span.width == 4 ? unpack("product") : define([](u32) { return "product"; });
    case Term::Kind::RANDOM: {
      const auto &w = arguments_of(t, plan::DRAW_WORDS);
      const std::string draw = fmt::format("{}, {}, {}, {}", w[0], w[1], w[2], w[3]);
      if (span.width == 4) return unpack(fmt::format("draw4({} >> 2, {})", span.position, draw));
      return define([&](u32) { return fmt::format("draw1({}, {})", span.position, draw); });
    }
    case Term::Kind::POSITION:
      text = addresses(term.view, addressing(term.view, NONE, nullptr), at, span);
      return define([&](u32 lane) { return fmt::format("encode_index({}{})", at, lane); });
    case Term::Kind::LOAD: {
      const Addressing &words = addressing(term.view, term.slot, nullptr);
      text = addresses(term.view, words, at, span);
      if (span.width == 4 && is_vector(term.view)) {
        source_.cells[words.number] = Cell::VECTOR;
        return unpack(fmt::format("LOAD4({}, {}0)", words.buffer, at));
      }
      return define([&](u32 lane) { return fmt::format("{}[{}{}]", words.buffer, at, lane); });
    }
    case Term::Kind::GATHER: {
      const Addressing &words = addressing(term.view, term.slot, &term.indexing);
      text = addresses(term.view, words, at, span);
      return define([&](u32 lane) {
        return fmt::format("decode_index({0}) < {1} ? {2}[{3}{4} + decode_index({0}) * {5}] : 0.0f",
                           name(term.inputs[0], lane), words.index_bound, words.buffer, at, lane, words.index_stride);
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
    const Addressing &words = addressing(store.view, store.slot, store.index == NONE ? nullptr : &store.indexing);
    const std::string at = fmt::format("s{}_", s);
    const auto value = [&](u32 lane) { return name(store.term, lane); };
    text += addresses(store.view, words, at, span);
    if (atomically && store.index != NONE) source_.cells[words.number] = Cell::ATOMIC;
    if (store.index == NONE && span.width == 4 && is_vector(store.view)) {
      source_.cells[words.number] = Cell::VECTOR;
      text +=
          fmt::format("STORE4({}, {}0, {}, {}, {}, {});\n", words.buffer, at, value(0), value(1), value(2), value(3));
      continue;
    }
    for (u32 lane = 0; lane < span.width; ++lane) {
      if (store.index == NONE) {
        text += fmt::format("{}[{}{}] = {};\n", words.buffer, at, lane, value(lane));
        continue;
      }
      const std::string index = fmt::format("decode_index({})", name(store.index, lane));
      const std::string cell = fmt::format("{}[{}{} + {} * {}]", words.buffer, at, lane, index, words.index_stride);
      text += fmt::format("if ({} < {}) ", index, words.index_bound);
      text += atomically ? fmt::format("ADD_ATOMICALLY({}, {});\n", cell, value(lane))
                         : fmt::format("{} += {};\n", cell, value(lane));
    }
  }
  // A store may overwrite what was loaded for a later one.
  return stores.size() > 1 ? fmt::format("AFTER_LOADS {{\n{}}}\n", text) : text;
}

}  // namespace primitiv::devices::gpu
