// What the back end must know of a device, whichever driver found it.
#pragma once

#include <string>
#include <tuple>

#include "primitiv/devices/gpu/codegen/loop_source.h"

namespace primitiv::devices::gpu {

struct Hardware {
  static constexpr u32 NVIDIA = 0x10de, INTEL = 0x8086;

  std::string_view api = "OpenCL";  ///< Its driver's name.
  Dialect dialect = Dialect::OPENCL;
  u32 platform = 0, ordinal = 0;  ///< Its place in the driver's lists.
  std::string name;
  std::string identity;  ///< Device, driver and compiler with their versions: what stored results depend on.
  u32 vendor = 0;        ///< The PCI id.
  bool is_gpu = false;
  bool serial = false;         ///< A CPU driver, which runs a group's work-items one after another.
  bool shares_memory = false;  ///< With the host.
  bool submits_in_thread = false;
  bool replays = false;  ///< A run that comes again is one command, in which a launch costs little.
  bool has_fma = false, rounds_division = false;
  bool nvidia_compiler = false;  ///< It takes inline PTX. Mesa and PoCL also run NVIDIA's GPUs, with other compilers.
  bool ptx = false;              ///< That compiler, and a GPU with TF32 tensor cores and asynchronous copies.
  bool skips_copies = false;     ///< A predicate can turn such a copy into zeros, which takes CUDA 11.5.
  bool adds_vectors = false;     ///< One atomic addition can take four floats, which takes Hopper and CUDA 12.1.
  bool wgmma = false;         ///< Hopper's products by groups of four warps, and its 227 KiB of local memory for them.
  bool maps_tensors = false;  ///< Its copy engine too.
  /// The assembler of CUDA 12.0 gives two register operands of those products the same registers, if a branch lies
  /// between their uses.
  bool overwrites_fragments = false;
  /// The turns that a work-item's loops may make together. llvmpipe ends them at 65,535, with no error.
  u32 most_turns = ~u32{0};
  u32 units = 1, megahertz = 0;  ///< A unit runs whole work-groups, in 64 to 128 lanes.
  u32 group_size = 1;            ///< The largest along dimension 0.
  std::size_t local_bytes = 0, parameter_bytes = 0, largest_buffer_bytes = 0, memory_bytes = 0;

  Target target() const;
  /// A GPU ranks above others, one with its own memory above an integrated one, and then the fastest.
  auto merit() const { return std::tuple(is_gpu, !shares_memory, std::uint64_t{units} * megahertz); }
};

/// False if PRIMITIV_WGMMA is 0. Throws unless it is that, 1, empty or unset.
bool may_use_wgmma();

/// Whether this thread may use enough cores to leave one to the driver's calls.
bool has_core_for_submitter();

}  // namespace primitiv::devices::gpu
