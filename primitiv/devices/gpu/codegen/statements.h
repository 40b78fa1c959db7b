// Writes a loop's terms and stores as C statements.
#pragma once

#include "primitiv/devices/gpu/codegen/source_builder.h"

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

  /// Gives the builder the loop's form, buffers and words. The other members only write text, and read no size. If
  /// `spans_rows`, a span's positions lie in as many neighbouring rows, and otherwise in one.
  Statements(const plan::Loop &loop, SourceBuilder &builder, bool spans_rows = false);

  /// The variable that holds a term at one of a span's positions.
  std::string name(u32 term, u32 lane) const;

  /// Declares and computes terms.
  std::string evaluate(std::span<const u32> terms, Span span);
  Load load(u32 term, Span span);
  /// Sends for what a LOAD reads at a position, without waiting for it.
  std::string prefetch(u32 term, const char *position);
  std::string store(std::span<const u32> stores, Span span, bool atomically = false);

 private:
  /// What is left of a view when its sizes have become words.
  struct Access {
    struct Axis {
      Number stride, size, multiplier, shift;
    };
    u32 buffer = 0;
    Number offset, index_stride, index_bound;
    detail::SmallVector<Axis, 2> axes;
    u32 together = 1;  ///< So many positions of a span lie on the first axis: 1, 4 or 8.
    u32 vector = 1;    ///< So many make an aligned vector.

    std::string buffer_name() const { return "b" + std::to_string(buffer); }
  };
  struct TermWords {
    Access access;
    u32 first_argument = 0;  ///< The place of its word.
  };

  Access access_of(const auto &accessor, u32 slot, u32 index);
  static std::string addresses(const Access &access, const std::string &variable, Span span);
  std::string displacements(u32 index, const Access &access, const std::string &variable, Span span, u32 vector) const;
  std::string store_lanes(const plan::Store &store, const std::string &buffer, const std::string &address, u32 first,
                          u32 count, bool atomically) const;
  std::string evaluate(u32 term, Span span);

  const plan::Loop &loop_;
  SourceBuilder &builder_;
  bool spans_rows_;
  std::vector<TermWords> terms_;
  std::vector<Access> stores_;
};

}  // namespace primitiv::devices::gpu
