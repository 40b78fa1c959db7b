// The intermediate representation that is recorded: a list of instructions over flat arrays. Each instruction defines
// one value, which never changes. A program holds only structure and sizes. Scalars and seeds are run-time arguments,
// 32-bit words that each run supplies.
#pragma once

#include <vector>

#include "primitiv/base/small_vector.h"
#include "primitiv/plan/attention.h"
#include "primitiv/plan/geometry.h"
#include "primitiv/plan/view.h"

namespace primitiv::plan {

inline constexpr u32 NONE = ~u32{0};

/// One number for each position of `view`.
struct Operand {
  enum class Source : u32 {
    VALUE,     ///< The element of value `id` at the view's address.
    CONSTANT,  ///< The float in run-time argument `id`.
    POSITION,  ///< The index code of the view's address.
  };

  Source source = Source::VALUE;
  u32 id = 0;
  View view;

  bool is_value() const { return source == Source::VALUE; }
};

struct Instruction {
  enum class Kind : std::uint8_t {
    INPUT,      ///< Already on the device, `argument` elements past an aligned address.
    HOST,       ///< A few numbers that travel with the run, from `argument` on in its host data.
    RANDOM,     ///< The draw whose run-time arguments start at `argument`; see philox.h.
    MAP,        ///< `op` of the operands, position by position.
    GATHER,     ///< Operand 0, a value, displaced by the indices in operand 1.
    REDUCE,     ///< `op` (ADD, MAX or MIN) over each of the `rows` of operand 0.
    SCATTER,    ///< Operand 0, combined by `op` (ADD or MAX) with operand 1 at targets[0] displaced by the indices in
                ///< operand 2. Only positions in one of the `rows` may collide. If `op` is COPY, none do, and they
                ///< replace. An optional operand 3 is the order that sorts the indices of each row.
    ASSEMBLE,   ///< Operand i written at targets[i]. The targets cover the value exactly once.
    PRODUCT,    ///< `product` of two values; only the offsets of the operands' views apply.
    ATTENTION,  ///< `attention` of values, with only offsets too. Its arguments start at `argument`.
    SORT,       ///< `sorting` of an F32 value, read through a contiguous view.
  };

  Kind kind = Kind::MAP;
  Op op = Op::COPY;
  Type type = Type::F32;       ///< Of the result, which must fit it exactly.
  bool deterministic = false;  ///< Sums must have an order that depends on sizes alone.
  bool kept = false;           ///< Something outside the program can still read the value.
  u32 size = 0;
  u32 argument = 0;
  const char *origin = "";  ///< The operation that recorded it, for errors and profiles.
  union {
    Rows rows;
    Product product;
    Attention attention;
    Sorting sorting;
  };
  Indexing indexing;
  detail::RecycledVector<View> targets;
  detail::SmallVector<Operand, 3> operands;

  /// Whether its value exists before the program runs.
  bool is_given() const { return kind == Kind::INPUT || kind == Kind::HOST; }
};

/// Value i is the result of instruction i, which reads only earlier values.
using Program = std::vector<Instruction>;

}  // namespace primitiv::plan
