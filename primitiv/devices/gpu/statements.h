// Writes a loop's terms and stores as C statements, and collects the buffers and words that they name.
#pragma once

#include <map>

#include "primitiv/devices/gpu/loop_source.h"

namespace primitiv::devices::gpu {

/// A number, and what the kernels' `quotient` needs to divide by it if it is at least 2.
struct Divisor {
  static Divisor of(u32 value);

  u32 value, multiplier, shift;
};

/// The expression that reads one element as a float.
std::string element_at(plan::Type type, const std::string &buffer, const std::string &address);

/// Whether a scatter's loop has one index, and one aligned vector to write, for each four positions.
bool scatters_vectors(const plan::Loop &loop);

class Statements {
 public:
  /// Where statements apply: `width` consecutive positions from the variable `position`, a multiple of `width`.
  struct Span {
    const char *position;
    u32 width;
  };

  /// A load or a gather in two halves, so that nothing waits for it before the second.
  struct Load {
    std::string fetch;  ///< Declares and reads `words`: floats, or uints for a narrow type.
    std::vector<std::string> words;
    std::string unpack;  ///< Declares the term's variables, unless they are the words.
  };

  /// If `spans_rows`, a span's positions lie in as many neighbouring rows, and otherwise in one.
  Statements(const plan::Loop &loop, LoopSource &source, bool spans_rows = false)
      : loop_(loop), source_(source), spans_rows_(spans_rows) {}

  /// The expression for a new word that holds `value`.
  std::string number(u32 value) { return word({Word::Kind::NUMBER, value}); }
  /// The variable that holds a term at one of a span's positions.
  std::string name(u32 term, u32 lane) const;

  /// Declares and computes terms.
  std::string evaluate(std::span<const u32> terms, Span span);
  Load load(u32 term, Span span);
  /// Sends for what a LOAD reads at a position, without waiting for it.
  std::string prefetch(u32 term, const char *position);
  std::string store(std::span<const u32> stores, Span span, bool atomically = false);

 private:
  /// A view's words. They are made once, however many phases use the view.
  struct Addressing {
    struct Axis {
      std::string size, multiplier, shift, stride;
    };
    std::string buffer, offset, index_stride, index_bound;
    std::size_t number = 0;  ///< Of the buffer.
    std::vector<Axis> axes;
  };

  std::string word(const Word &word);
  const std::vector<std::string> &arguments_of(u32 term, u32 count);
  const Addressing &addressing(const plan::View &view, u32 slot, plan::Type type, const plan::Indexing *indexing);
  std::string addresses(const plan::View &view, const Addressing &words, const std::string &variable, Span span);
  std::string displacements(u32 index, const Addressing &words, const std::string &variable, Span span,
                            u32 vector) const;
  std::string store_lanes(const plan::Store &store, const std::string &buffer, const std::string &address, u32 first,
                          u32 count, bool atomically) const;
  std::string evaluate(u32 term, Span span);

  const plan::Loop &loop_;
  LoopSource &source_;
  bool spans_rows_;
  std::map<const plan::View *, Addressing> addressings_;
  std::map<u32, std::vector<std::string>> arguments_;
};

}  // namespace primitiv::devices::gpu
