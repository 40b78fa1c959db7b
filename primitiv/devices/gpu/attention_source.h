// Chooses the tiles of attention's kernels, and puts their sources together from the files of kernels/attention/.
#pragma once

#include "primitiv/devices/gpu/codegen/module_source.h"
#include "primitiv/devices/gpu/hardware.h"

namespace primitiv::devices::gpu {

/// One of attention's kernels.
struct AttentionKernel {
  enum class Method : std::uint8_t { WGMMA, MMA, FMA };
  enum class Part : std::uint8_t { FORWARD, QUERY_GRADIENT, KEY_GRADIENT };

  Method method;
  Part part;
  u32 rows, tile, stages;  ///< A group owns `rows` queries or keys, and loops over the other side a `tile` at a time.
  u32 slices = 1;          ///< Groups that share out the result's columns.
  u32 local_bytes = 0, registers = 0;

  u32 items() const { return 2 * rows; }
};

/// The kernels that fit the hardware, the fastest first. There is one for each method and size of group, since a
/// driver may allow a kernel fewer work-items than the device has.
std::vector<AttentionKernel> attention_kernels(const Hardware &hardware, const plan::Attention &attention,
                                               AttentionKernel::Part part);

/// Split-KV, as in FlashDecoding. With PARTS, several groups share out the keys, and a JOIN kernel combines their
/// results.
enum class KeySplit : std::uint8_t { NONE, PARTS, JOIN };

/// The macros that select a kernel. They hold no length.
std::string attention_macros(const Hardware &hardware, const plan::Attention &attention, const AttentionKernel &kernel,
                             KeySplit split);
/// The source of the kernel `attend`, which follows the prelude and the macros.
std::string attention_body(const Hardware &hardware, const AttentionKernel &kernel);
/// The kernel that turns a mask of pairs into bits, before `attend` runs.
KernelSource mask_packing_source();

}  // namespace primitiv::devices::gpu
