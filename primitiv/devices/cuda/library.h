// Loads a shared library at run time.
#pragma once

#include <dlfcn.h>

#include <string>

namespace primitiv::devices::cuda {

/// A shared library, which stays loaded until the process ends.
class Library {
 public:
  explicit Library(const std::string &name)
      : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)), failure_(is_open() ? "" : dlerror()) {}

  bool is_open() const { return handle_ != nullptr; }
  const std::string &failure() const { return failure_; }

  template <typename Function>
  bool find(const char *name, Function *&function) const {
    function = reinterpret_cast<Function *>(dlsym(handle_, name));
    return function != nullptr;
  }

 private:
  void *handle_;
  std::string failure_;
};

}  // namespace primitiv::devices::cuda
