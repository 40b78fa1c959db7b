// Queries a CUDA device's attributes, and decides which instructions its kernels may use.
#include "primitiv/devices/cuda/hardware.h"

#include <algorithm>
#include <charconv>

#include "primitiv/base/require.h"
#include "primitiv/devices/cuda/api.h"

namespace primitiv::devices::cuda {
namespace {

using plan::u32;

enum Attribute {
  GROUP_SIZE = 1,
  SHARED_BYTES = 8,
  KILOHERTZ = 13,
  UNITS = 16,
  INTEGRATED = 18,
  MAJOR = 75,
  MINOR = 76,
  DYNAMIC_SHARED_BYTES = 97
};
constexpr std::size_t PARAMETER_BYTES = 4096;

int device_at(u32 ordinal) {
  const u32 count = count_devices();
  PRIMITIV_REQUIRE(ordinal < count, "CUDA: the device id must be below {}, got {}", count, ordinal);
  int device = 0;
  check(api().cuDeviceGet(&device, static_cast<int>(ordinal)), "finding a device");
  return device;
}

int attribute(int device, Attribute what) {
  int value = 0;
  check(api().cuDeviceGetAttribute(&value, what, device), "querying a device");
  return value;
}

// 90 for compute capability 9.0.
int capability_of(u32 ordinal) {
  const int device = device_at(ordinal);
  return 10 * attribute(device, MAJOR) + attribute(device, MINOR);
}

std::string name_of(u32 ordinal) {
  char name[256] = "";
  check(api().cuDeviceGetName(name, sizeof name - 1, device_at(ordinal)), "querying a name");
  return name;
}

}  // namespace

u32 count_devices() {
  int count = 0;
  check(api().cuDeviceGetCount(&count), "counting devices");
  return count;
}

Nvrtc compiler_for(u32 ordinal) { return {api().version / 1000, capability_of(ordinal), name_of(ordinal)}; }

void set_instructions(gpu::Hardware &hardware, const Nvrtc &compiler) {
  hardware.dialect = gpu::Dialect::CUDA;
  hardware.nvidia_compiler = true;
  hardware.ptx = compiler.target() >= 80;
  hardware.skips_copies = hardware.ptx && compiler.version() >= Nvrtc::Version(11, 5);
  hardware.wgmma = hardware.has_tma = gpu::may_use_wgmma() && compiler.has_wgmma();
  hardware.adds_vectors = hardware.wgmma && compiler.version() >= Nvrtc::Version(12, 1);
  hardware.overwrites_fragments = compiler.version() == Nvrtc::Version(12, 0);
}

gpu::Hardware find_hardware(u32 ordinal) {
  const int device = device_at(ordinal), version = api().version;
  const Nvrtc compiler = compiler_for(ordinal);
  gpu::Hardware found;
  found.api = "CUDA";
  found.replays = true;
  found.ordinal = ordinal;
  found.name = name_of(ordinal);
  found.identity =
      fmt::format("CUDA {}.{}\n{}\n{}\n", version / 1000, version % 1000 / 10, found.name, compiler.description());
  found.vendor = gpu::Hardware::NVIDIA;
  found.is_gpu = found.has_fma = found.rounds_division = true;
  found.shares_memory = attribute(device, INTEGRATED) != 0;
  found.submits_in_thread = gpu::has_core_for_submitter();
  set_instructions(found, compiler);
  found.units = attribute(device, UNITS);
  found.megahertz = attribute(device, KILOHERTZ) / 1000;
  found.group_size = attribute(device, GROUP_SIZE);
  found.local_bytes = std::max(attribute(device, SHARED_BYTES), attribute(device, DYNAMIC_SHARED_BYTES));
  found.parameter_bytes = PARAMETER_BYTES;
  check(api().cuDeviceTotalMem_v2(&found.memory_bytes, device), "querying a device");
  found.largest_buffer_bytes = found.memory_bytes;
  return found;
}

gpu::Hardware find_hardware(std::string_view spec, u32 turn) {
  if (spec == "cuda") return find_hardware(turn % std::max(count_devices(), 1U));
  constexpr std::string_view PREFIX = "cuda:";
  const std::string_view id = spec.substr(spec.starts_with(PREFIX) ? PREFIX.size() : spec.size());
  u32 ordinal = 0;
  const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), ordinal);
  PRIMITIV_REQUIRE(error == std::errc() && end == id.data() + id.size(),
                   "CUDA: a device is named cuda or cuda:DEVICE, got '{}'", spec);
  return find_hardware(ordinal);
}

}  // namespace primitiv::devices::cuda
