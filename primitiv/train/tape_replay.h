// Runs recorded instructions again on the host, in float or in double, for the gradient checker.
#pragma once

#include <map>

#include "primitiv/devices/naive/interpreter.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {

/// This thread's pending work on a device, to be run on the host in type T.
template <typename T>
class TapeReplay {
 public:
  TapeReplay(Runtime &runtime, plan::Tape tape, std::span<const Tensor> results)
      : tape_(std::move(tape)), program_(keeping(results)), interpreter_(program_, tape_.arguments) {
    for (const auto &[value, id] : tape_.given) {
      std::vector<float> data(value->size);
      runtime.read(*value, 0, data);
      given_[value].assign(data.begin(), data.end());
    }
  }

  std::vector<T> &numbers_of(const Tensor &x) { return given_[TensorInternals::value(x).get()]; }
  void run() {
    interpreter_.run([&](plan::u32 id) { return given_[tape_.entries[id].value.get()].data(); });
  }
  const std::vector<T> &result(const Tensor &x) const { return interpreter_.result(TensorInternals::value(x)->index); }

 private:
  plan::Program keeping(std::span<const Tensor> results) const {
    std::vector<plan::u32> kept;
    for (const Tensor &x : results) kept.push_back(TensorInternals::value(x)->index);
    return tape_.program(kept);
  }

  plan::Tape tape_;
  plan::Program program_;
  devices::naive::Interpreter<T> interpreter_;
  std::map<const Value *, std::vector<T>> given_;
};

}  // namespace primitiv::detail
