// Describes a few GPUs, and records the kernels and launches that the back end would give them.
#include "bench/plans/dry_run_driver.h"

#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace bench {
namespace {

namespace gpu = primitiv::devices::gpu;
using u32 = std::uint32_t;

constexpr std::size_t KIB = 1 << 10, GIB = 1 << 30;

/// A discrete GPU of which the back end knows nothing special, so that it gets the kernels in plain OpenCL C.
gpu::Hardware portable_gpu() {
  gpu::Hardware hardware;
  hardware.name = "portable GPU";
  hardware.is_gpu = hardware.has_fma = hardware.rounds_division = true;
  hardware.units = 60;
  hardware.megahertz = 2000;
  hardware.group_size = 256;
  hardware.local_bytes = 64 * KIB;
  hardware.parameter_bytes = KIB;
  hardware.memory_bytes = 64 * GIB;
  hardware.largest_buffer_bytes = 16 * GIB;
  return hardware;
}

gpu::Hardware h100_through_opencl() {
  gpu::Hardware hardware = portable_gpu();
  hardware.name = "H100";
  hardware.vendor = gpu::Hardware::NVIDIA;
  hardware.nvidia_compiler = hardware.ptx = hardware.skips_copies = true;
  hardware.adds_vectors = hardware.wgmma = hardware.has_tma = true;
  hardware.units = 132;
  hardware.megahertz = 1980;
  hardware.group_size = 1024;
  hardware.local_bytes = 48 * KIB;
  hardware.parameter_bytes = 4 * KIB;
  hardware.memory_bytes = 80 * GIB;
  hardware.largest_buffer_bytes = hardware.memory_bytes / 4;
  return hardware;
}

gpu::Hardware h100_through_cuda() {
  gpu::Hardware hardware = h100_through_opencl();
  hardware.api = "CUDA";
  hardware.dialect = gpu::Dialect::CUDA;
  hardware.replays = true;
  hardware.local_bytes = 227 * KIB;
  hardware.largest_buffer_bytes = hardware.memory_bytes;
  return hardware;
}

/// A handle that owns nothing.
gpu::Handle handle_for(void *address) { return {gpu::Handle(), address}; }

class OneKernelModule final : public gpu::Module {
 public:
  explicit OneKernelModule(Dump::Kernel &only) : kernel_(only) {}

  gpu::Kernel kernel(const std::string & /*name*/, u32 local_bytes) const override {
    // Otherwise the back end would try the kernel on a small product, and reject it for computing nothing.
    return {.handle = handle_for(&kernel_), .dynamic_bytes = local_bytes, .is_verified = true};
  }
  /// Without a binary, nothing is written to the disk cache.
  std::string binary() const override { return {}; }

 private:
  Dump::Kernel &kernel_;
};

class DryRunDriver final : public gpu::Driver {
 public:
  DryRunDriver(gpu::Hardware described, Dump &dump) : Driver(std::move(described)), dump_(dump) {}

  Compiling compiling() const override { return {.threads = 1, .kernels = 1}; }
  std::unique_ptr<gpu::Module> compile(const std::string &source, u32 registers) override {
    const std::string heading = "#pragma register_limit " + std::to_string(registers) + "\n";
    return std::make_unique<OneKernelModule>(dump_.add_kernel(heading + source));
  }
  std::unique_ptr<gpu::Module> load(const std::string & /*binary*/, u32 /*registers*/) override {
    throw std::logic_error("a dry run must not use the disk cache");
  }

  /// A buffer is only an address, which is the same in every run of the program.
  gpu::Handle allocate(std::size_t /*bytes*/) override {
    next_address_ += 64 * GIB;
    return handle_for(reinterpret_cast<void *>(next_address_));
  }
  gpu::Handle pin(std::size_t bytes) override {
    gpu::Handle memory(std::calloc(bytes, 1), [](void *start) { std::free(start); });
    if (memory == nullptr) throw std::bad_alloc();
    pinned_start_ = reinterpret_cast<std::uintptr_t>(memory.get());
    pinned_bytes_ = bytes;
    return memory;
  }

  void upload(gpu::Location /*to*/, std::span<const std::byte> /*data*/, gpu::Handle & /*end*/) override {}
  void write(gpu::Location /*to*/, std::span<const std::byte> data) override { dump_.add_arguments(data); }
  void read(gpu::Location /*from*/, std::span<std::byte> /*data*/, gpu::Handle * /*end*/) override {}
  void launch(std::span<const gpu::Launch> launches, gpu::Handle * /*end*/) override {
    for (const gpu::Launch &one : launches) {
      dump_.add_launch(*static_cast<Dump::Kernel *>(one.kernel->handle.get()), one.groups, one.group_size);
      dump_.add_arguments(std::as_bytes(std::span(&one.kernel->dynamic_bytes, 1)));
      one.arguments.for_each([&](const void *value, std::size_t size) {
        if (!points_to_pinned_memory(value, size)) dump_.add_arguments({static_cast<const std::byte *>(value), size});
      });
    }
  }

  /// As with the real drivers, only CUDA makes tensor maps on the host. This one just lists what it was given.
  std::optional<gpu::TensorMap> map_matrix(const gpu::MatrixLines &matrix) const override {
    if (hardware.dialect != gpu::Dialect::CUDA) return std::nullopt;
    const std::size_t address = reinterpret_cast<std::uintptr_t>(matrix.start.buffer) + matrix.start.byte;
    const std::size_t fields[] = {address, bytes_of(matrix.type), matrix.length, matrix.count, matrix.leading};
    gpu::TensorMap map{};
    std::memcpy(map.bytes, fields, sizeof fields);
    return map;
  }

  void wait(const gpu::Handle & /*event*/) override {}
  void finish() override {}
  void start_timing() override { throw std::logic_error("a dry run cannot be profiled"); }
  std::vector<gpu::Interval> stop_timing() override { return {}; }

 private:
  /// Such an address is a real one, and so differs from run to run.
  bool points_to_pinned_memory(const void *argument, std::size_t size) const {
    std::uintptr_t address = 0;
    if (size != sizeof address) return false;
    std::memcpy(&address, argument, size);
    return address - pinned_start_ < pinned_bytes_;
  }

  Dump &dump_;
  std::uintptr_t next_address_ = 0, pinned_start_ = 0;
  std::size_t pinned_bytes_ = 0;
};

}  // namespace

std::unique_ptr<gpu::Driver> make_dry_run_driver(const std::string &name, Dump &dump) {
  if (name == "h100-cuda") return std::make_unique<DryRunDriver>(h100_through_cuda(), dump);
  if (name == "h100-opencl") return std::make_unique<DryRunDriver>(h100_through_opencl(), dump);
  if (name == "portable") return std::make_unique<DryRunDriver>(portable_gpu(), dump);
  throw std::invalid_argument("no GPU is called " + name);
}

}  // namespace bench
