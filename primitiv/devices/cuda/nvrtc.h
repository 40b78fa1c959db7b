// NVIDIA's compiler, loaded at run time. It needs no GPU.
#pragma once

#include <cstddef>
#include <string>

namespace primitiv::devices::cuda {

class Nvrtc {
 public:
  /// The newest NVRTC whose major version is at most the driver's, and that can compile for a compute capability (90
  /// for 9.0). Throws, and says what to install, if there is none.
  Nvrtc(int driver_major, int capability);

  /// A cubin, or PTX for a GPU that is newer than the compiler. `registers` limits those of a thread, unless it is 0.
  /// The error holds the log. Any number of threads may call it at once.
  std::string compile(const std::string &source, unsigned registers) const;

  /// The compute capability that it compiles for.
  int target() const { return target_; }
  bool has_wgmma() const { return has_wgmma_; }
  /// Earlier versions count the strides of a tensor map in another unit.
  bool maps_tensors() const { return has_wgmma_ && (major_ > 12 || minor_ >= 8); }
  std::string description() const;

 private:
  bool open(const std::string &name, int capability);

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
