// All the state of a thread that changes what a primitive records. Each field is set for a scope, by the part of the
// library that its comment names.
#pragma once

#include <deque>
#include <utility>

namespace primitiv {
class Device;
class Parameter;
class Tensor;
}  // namespace primitiv

namespace primitiv::ops {
class RngReplay;
struct TracedCall;
}  // namespace primitiv::ops

namespace primitiv::detail {

/// Is told before long-lived state changes or is destroyed, so that it can put that state back.
class StateObserver {
 public:
  virtual void before_draw(Device &device) = 0;
  virtual void before_change(Parameter &parameter) = 0;
  virtual void forget(Device &device) = 0;
  virtual void forget(Parameter &parameter) = 0;
  /// What `stop_gradient` gives for `x`.
  virtual Tensor stopped(const Tensor &x) = 0;

 protected:
  ~StateObserver() = default;
};

struct Context {
  /// The name that instructions carry in errors and profiles. It changes no result. `ops::Origin` sets it.
  const char *origin = nullptr;
  /// Gives an operation that is evaluated again its earlier random draws. `ops::RngReplay` sets it.
  ops::RngReplay *rng_replay = nullptr;
  /// Where primitives note their calls, so that those can be differentiated. `autodiff::Trace` sets it.
  std::deque<ops::TracedCall> *trace = nullptr;
  /// If false, maps give their results in the order of their dims, whatever the layouts of their operands. An optimizer
  /// sets it, so that a parameter keeps its layout.
  bool follows_layouts = true;

  // The gradient checker sets these.
  StateObserver *observer = nullptr;
  bool rounds_to_16_bits = true;  ///< If false, a cast to BF16 or F16 gives F32.
  bool uses_fast_paths = true;    ///< If false, there are no fused kernels and no automatic batches.
  unsigned bypasses = 0;          ///< Counts the times at which one of those two has made a difference.

  /// Counts the live `nn::SkipInitialization`s. While there is one, a new parameter is left blank.
  int skipped_initializations = 0;
};

inline constinit thread_local Context context;

/// To be asked just before a fast path is taken.
inline bool may_take_fast_path() {
  context.bypasses += context.uses_fast_paths ? 0 : 1;
  return context.uses_fast_paths;
}

/// Gives a field of the context a value until the end of the scope.
template <typename T>
class ScopedSetting {
 public:
  ScopedSetting(T &field, std::type_identity_t<T> value) : field_(field), outer_(std::exchange(field, value)) {}
  ScopedSetting(const ScopedSetting &) = delete;
  ScopedSetting &operator=(const ScopedSetting &) = delete;
  ~ScopedSetting() { field_ = outer_; }

 private:
  T &field_;
  T outer_;
};

}  // namespace primitiv::detail
