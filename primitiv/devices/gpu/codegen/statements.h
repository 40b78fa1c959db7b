// Writes a loop's terms and stores as C statements.
#pragma once

#include "primitiv/devices/gpu/codegen/source_builder.h"

namespace primitiv::devices::gpu {

/// A divisor, with the magic numbers by which a kernel's `quotient` divides by it. Those need a value of at least 2.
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

  /// A load or a gather in two halves. Nothing waits for the memory until the second half, so other work can go
  /// between.
  struct Load {
    std::string fetch;  ///< Declares the `variables` and reads them: floats, or packed uints for a narrow type.
    std::vector<std::string> variables;
    std::string unpack;  ///< Declares the term's floats. It is empty unless the type is narrow.
  };

  /// Gives the builder the loop's form, buffers and scalar arguments. The other members only write text, and depend on
  /// no size. If `spans_rows` is set, each position of a span lies in another of some neighbouring rows. Otherwise all
  /// lie in one row.
  Statements(const plan::Loop &loop, SourceBuilder &builder, bool spans_rows = false);

  /// The variable that holds a term at one of a span's positions.
  std::string name(u32 term, u32 lane) const;

  /// Declares and computes terms.
  std::string evaluate(std::span<const u32> terms, Span span);
  Load load(u32 term, Span span);
  /// Prefetches what a LOAD reads at a position.
  std::string prefetch(u32 term, const char *position);
  std::string store(std::span<const u32> stores, Span span, bool atomically = false);
  /// For a scatter whose span has one index: declares the address `s0_0`, and `s0_fits0`, which says whether the index
  /// is within bounds.
  std::string scatter_address(Span span) const;
  std::string scatter_buffer() const { return stores_[0].buffer_name(); }

 private:
  /// A view whose sizes have been replaced by kernel arguments.
  struct Access {
    struct Axis {
      Number stride, size, multiplier, shift;
    };
    u32 buffer = 0;
    Number offset, index_stride, index_bound;
    detail::SmallVector<Axis, 2> axes;
    u32 together = 1;  ///< How many positions of a span always lie together on the first axis: 1, 4 or 8.
    u32 vector = 1;    ///< How many of them form an aligned vector.

    std::string buffer_name() const { return "b" + std::to_string(buffer); }
  };
  struct TermArguments {
    Access access;
    u32 first_argument = 0;  ///< The index of its first scalar argument.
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
  std::vector<TermArguments> terms_;
  std::vector<Access> stores_;
};

}  // namespace primitiv::devices::gpu
