// Builds kernels on first use, all that a plan lacks together, and keeps them in memory and on disk.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "primitiv/devices/gpu/codegen/module_source.h"
#include "primitiv/devices/gpu/disk_cache.h"
#include "primitiv/devices/gpu/driver.h"

namespace primitiv::devices::gpu {

class Compiler {
 public:
  explicit Compiler(Driver &driver);

  /// Returns the kernel for `key`, which must determine the source. `source()` is called only if the key is new. A
  /// kernel that still has to be compiled comes back unbuilt, and appears to fit any group size. Call this only within
  /// `with_built_kernels`.
  std::shared_ptr<Kernel> kernel(const std::string &key, const std::function<KernelSource()> &source);

  /// Calls `make`, builds all kernels that it asked for together, and repeats until `make` has met only finished
  /// kernels. Returns the result of that last call. If `make` throws, failed kernels are forgotten, so that a later
  /// call tries them again. Only one thread runs this at a time.
  template <typename Make>
  auto with_built_kernels(const Make &make) {
    const std::lock_guard lock(mutex_);
    try {
      for (;;) {
        const std::uint64_t before = unbuilt_answers_;
        auto made = make();
        if (unbuilt_answers_ == before) return made;
        build_requests();
      }
    } catch (...) {
      requests_.clear();
      std::erase_if(kernels_, [](const auto &entry) { return entry.second->handle == nullptr; });
      throw;
    }
  }

  /// Kernels that came from neither memory nor disk.
  std::uint64_t compilations() const { return compilations_; }

 private:
  /// A key is many kilobytes of text, and few have the same length. Comparing those is quicker than hashing one.
  struct HashByLength {
    std::size_t operator()(const std::string &key) const { return key.size(); }
  };
  struct Request {
    KernelSource source;
    std::shared_ptr<Kernel> kernel;
  };
  /// The kernels of one module, and what came of compiling it.
  struct Bundle {
    std::span<const Request> requests;
    ModuleSource source = {};
    std::unique_ptr<Module> module = nullptr;
    std::string failure = {};
  };

  std::string disk_key(const KernelSource &source) const;
  bool load(const Request &request);
  void build_requests();
  void compile(Bundle &bundle) const;
  void deliver(Bundle &bundle);

  Driver &driver_;
  const std::string prelude_;
  std::recursive_mutex mutex_;
  DiskCache disk_;
  std::unordered_map<std::string, std::shared_ptr<Kernel>, HashByLength> kernels_;
  std::unordered_map<std::string, std::unique_ptr<Module>> loaded_;  ///< By their keys on disk.
  std::vector<Request> requests_;
  std::uint64_t unbuilt_answers_ = 0;
  std::atomic<std::uint64_t> compilations_ = 0;
};

}  // namespace primitiv::devices::gpu
