// Turns fused loops into kernel source. The source holds only structure. Sizes, addresses and constants are scalar
// kernel arguments of 32 bits, so that one compiled kernel serves many steps.
#pragma once

#include <string>
#include <vector>

#include "primitiv/runtime/backend.h"

namespace primitiv::devices::gpu {

using plan::u32;

/// Steps that share one kernel.
using Loops = detail::SmallVector<const plan::Loop *, 4>;
using ProductSteps = detail::SmallVector<const plan::ProductStep *, 4>;

enum class Dialect : std::uint8_t {
  OPENCL,
  CUDA,
  GLSL,  ///< The caller declares the buffers and the scalar arguments itself.
};

/// What the generator must know of a device.
struct Target {
  Dialect dialect = Dialect::OPENCL;
  u32 group_size = 256;         ///< Work-items in every group: a power of two.
  u32 resident_items = 131072;  ///< Work-items that keep the device busy.
  bool serial = false;          ///< A CPU driver: a work-item takes a whole row, and there are no vectors or atomics.
  bool nvidia = false;          ///< Inline PTX is available.
  bool has_ampere = false;      ///< Inline PTX for compute capability 8.0 is available.
  bool adds_vectors = false;    ///< Whether one atomic addition can take four floats.
};

/// Planner limits that suit the target, all but `largest_buffer`.
plan::Limits limits_for(const Target &target);

/// A 32-bit kernel argument: a fixed number, one of the run's arguments, or an address within a slot.
struct ScalarArgument {
  enum class Kind : std::uint8_t { NUMBER, ARGUMENT, ADDRESS };

  Kind kind;
  u32 value;
  u32 slot = 0;
  plan::Type type = plan::Type::F32;  ///< The type of the elements that an ADDRESS counts.

  /// `slots` must include slot 0, the host data.
  u32 resolve(std::span<const plan::Region> slots, std::span<const u32> arguments) const {
    return kind == Kind::NUMBER     ? value
           : kind == Kind::ARGUMENT ? arguments[value]
                                    : slots[slot].offset * per_cell(type) + value;
  }
};

/// The unit in which a kernel accesses a buffer.
enum class Cell : std::uint8_t { FLOAT, VECTOR, WORD };

struct LoopSource {
  std::string text;                     ///< Follows the prelude.
  std::vector<u32> buffers;             ///< The slot of each `__global float *` parameter. Null repeats the one before.
  std::vector<Cell> cells;              ///< For each buffer.
  std::vector<ScalarArgument> scalars;  ///< Never empty.
  u32 groups = 0;                       ///< Work-groups to launch, along dimension 0.

  std::size_t parameter_bytes() const { return buffers.size() * sizeof(std::uint64_t) + scalars.size() * sizeof(u32); }
};

/// What every source for OpenCL or CUDA starts with. Nothing is contracted, so a product must call `fma` or `mad`.
std::string prelude(const Target &target);
/// The text between the prelude and a loop's own text. With `table`, the kernel reads its scalar arguments from memory,
/// so that one launch can serve several steps of equal `text`.
std::string loop_heading(const Target &target, bool table);

/// The kernel `run_loop` for a loop step. Its parameters are the buffers, followed by:
/// - without a table, the scalar arguments, as one structure that is passed by value;
/// - with a table, `__global const uint *table, uint start, uint steps`. From `start` on, the table holds the running
///   total of work-groups after each step, and then the scalar arguments of each step. The launch has the work-groups
///   of all steps.
LoopSource loop_source(const plan::Loop &loop, const Target &target);
/// The same for several independent loops without rows, which may differ in form.
LoopSource maps_source(const Loops &loops, const Target &target);

inline constexpr u32 LONGEST_PROLOGUE = 4096;

/// The epilogues of some products, as macros and functions for the product kernel. The kernel numbers the positions of
/// their results one after another.
/// - EPILOGUE_PARAMETERS ends the kernel's parameter list, after a comma. It has the buffers, and then the scalar
///   arguments by value, of which the first is 1.
/// - SHARE_BUFFERS is a statement that must come before any of the functions is called.
/// - `load1` reads the inputs of one position into a `Loaded1`, and `finish1` then computes and stores that position.
/// - Unless the target is serial, `load4` and `finish4` do the same for a float4, at a position that is a multiple of
///   4.
/// - With a `prologue` (see prologue.h), PROLOGUE_FLOATS is defined, `prologue` runs that loop, and `prefetch_loads`
///   prefetches the inputs of one of its positions.
///
/// The planner keeps the scalar arguments of each epilogue within 512 bytes.
LoopSource epilogue_source(const ProductSteps &steps, const Target &target, const plan::Loop *prologue = nullptr);

/// One epilogue as bare statements. They take `product`, a float or a float4 as `width` says, at position `i`.
LoopSource epilogue_statements(const plan::ProductStep &step, u32 width);

}  // namespace primitiv::devices::gpu
