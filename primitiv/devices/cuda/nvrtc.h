// NVIDIA's compiler, loaded at run time. It needs no GPU.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>

namespace primitiv::devices::cuda {

class Nvrtc {
 public:
  using Version = std::pair<int, int>;  ///< Major and minor.

  /// The file that PRIMITIV_NVRTC names, or else an NVRTC of the highest major version that is installed. That version
  /// is at most the driver's, and compiles for the GPU's compute capability (90 for 9.0). If there is none, the error
  /// names the GPU and says what to install.
  Nvrtc(int driver_major, int capability, const std::string &gpu_name);

  /// A cubin, or PTX for a GPU that is newer than the compiler. `registers` limits those of a thread, unless it is 0.
  /// The error holds the log. Any number of threads may call it at once.
  std::string compile(const std::string &source, unsigned registers) const;

  /// The compute capability that it compiles for.
  int target() const { return target_; }
  bool has_wgmma() const { return has_wgmma_; }
  /// As the library that was loaded reports it.
  Version version() const { return {major_, minor_}; }
  std::string description() const;

 private:
  /// Takes a library's name or path. Returns why it cannot serve, or nothing if it can.
  std::string open(const std::filesystem::path &file, int driver_major, int capability);

  struct {
    int (*version)(int *major, int *minor);
    int (*count_targets)(int *count);
    int (*list_targets)(int *targets);
    int (*create)(void **program, const char *source, const char *name, int, const char *const *, const char *const *);
    int (*compile)(void *program, int count, const char *const *options);
    int (*destroy)(void **program);
    int (*log_size)(void *program, std::size_t *size);
    int (*log)(void *program, char *text);
    int (*image_size)(void *program, std::size_t *size);
    int (*image)(void *program, char *bytes);
  } call_ = {};
  int major_ = 0, minor_ = 0, target_ = 0;
  bool has_wgmma_ = false;
  std::string architecture_;
};

}  // namespace primitiv::devices::cuda
