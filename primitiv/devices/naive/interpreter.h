// The meaning of every instruction, written as plainly as it can be. It shares no pass with the other devices.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "primitiv/plan/program.h"

namespace primitiv::devices::naive {

template <typename T>
T apply(plan::Op op, T a, T b, T c);
/// Only a ragged product has `ends`.
template <typename T>
std::vector<T> multiply(const plan::Product &product, const T *a, const T *b, const T *ends);

/// Runs a program one instruction at a time, in float or double.
template <typename T>
class Interpreter {
 public:
  using u32 = plan::u32;

  Interpreter(const plan::Program &program, std::span<const u32> arguments);

  /// Computes the kept values, taking each given value from `given`. Returns how many instructions that took.
  /// STOP_GRADIENT instructions give in every run what they gave in the first.
  u32 run(const std::function<const T *(u32)> &given);
  const std::vector<T> &result(u32 id) const { return results_[id]; }
  /// The most elements that the values of a run take at one time.
  std::size_t peak_elements() const;

 private:
  std::vector<T> read(const plan::Operand &operand) const;
  std::vector<T> execute(const plan::Instruction &instruction) const;

  const plan::Program &program_;
  std::span<const u32> arguments_;
  std::vector<u32> last_reader_;  ///< NONE for a value that is not needed.
  std::vector<std::vector<T>> results_;
  std::vector<const T *> data_;
  std::map<u32, std::vector<T>> held_;
};

}  // namespace primitiv::devices::naive
