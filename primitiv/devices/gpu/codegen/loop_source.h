// Turns fused loops into kernel source. The source holds structure only: sizes, addresses and scalars are 32-bit words
// that a launch passes, so that one compiled kernel serves many steps.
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
  GLSL,  ///< The caller declares buffers and words itself.
};

/// What the generator must know of a device.
struct Target {
  Dialect dialect = Dialect::OPENCL;
  u32 group_size = 256;         ///< Work-items in every group: a power of two.
  u32 resident_items = 131072;  ///< Work-items that keep the device busy.
  bool serial = false;          ///< A CPU driver: a work-item takes a whole row, and there are no vectors or atomics.
  bool nvidia = false;          ///< Inline PTX is available.
  bool has_ampere = false;      ///< So is that of compute capability 8.0.
  bool adds_vectors = false;    ///< Whether one atomic addition can take four floats.
};

/// Planner limits that suit the target, all but `largest_buffer`.
plan::Limits limits_for(const Target &target);

/// A word that a launch passes.
struct Word {
  enum class Kind : std::uint8_t { NUMBER, ARGUMENT, ADDRESS };

  Kind kind;
  u32 value;
  u32 slot = 0;
  plan::Type type = plan::Type::F32;  ///< Of the elements that an address counts.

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
  std::string text;          ///< Follows the prelude.
  std::vector<u32> buffers;  ///< The slot of each `__global float *` parameter. Null repeats the one before.
  std::vector<Cell> cells;   ///< For each buffer.
  std::vector<Word> words;   ///< Never empty.
  u32 groups = 0;            ///< Work-groups to launch, along dimension 0.

  std::size_t parameter_bytes() const { return buffers.size() * sizeof(std::uint64_t) + words.size() * sizeof(u32); }
};

/// What every source for OpenCL or CUDA starts with. Nothing is contracted, so a product must call `fma` or `mad`.
std::string prelude(const Target &target);
/// What comes between that and a loop's text. With `table`, the kernel reads its words from memory, and one launch can
/// serve several steps of equal `text`.
std::string loop_heading(const Target &target, bool table);

/// The kernel `run_loop` for a step without a product. Its parameters are the buffers and then
/// - without a table: the words, as one structure passed by value;
/// - with one: `__global const uint *table, uint start, uint steps`. From `start` on, the table holds for each step the
///   number of groups up to and including it, and then each step's words. The launch has the groups of all steps.
LoopSource loop_source(const plan::Loop &loop, const Target &target);
/// The same for independent steps without rows or products, of any forms.
LoopSource maps_source(const Loops &loops, const Target &target);

inline constexpr u32 LONGEST_PROLOGUE = 4096;

/// The loops of steps with products, whose results follow each other, as macros for the product's kernel:
/// - EPILOGUE_PARAMETERS ends its parameter list, after a comma: the buffers, then the words by value, of which the
///   first is 1;
/// - SHARE_BUFFERS is a statement that must come before the functions are called;
/// - load1 reads what a position of the result needs into a Loaded1, and finish1 then finishes its float;
/// - unless the target is serial, load4 and finish4 do so for a float4, from a position that is a multiple of 4;
/// - given a `prologue` that suits the steps (see prologue.h), PROLOGUE_FLOATS is defined, `prologue` runs it,
///   and prefetch_loads sends for what one of its positions reads.
/// The planner keeps the words of each step within 512 bytes.
LoopSource epilogue_source(const ProductSteps &steps, const Target &target, const plan::Loop *prologue = nullptr);

/// The same loop as bare statements, which finish `product`, a float or a float4 as `width` says, at position `i`.
LoopSource epilogue_statements(const plan::ProductStep &step, u32 width);

}  // namespace primitiv::devices::gpu
