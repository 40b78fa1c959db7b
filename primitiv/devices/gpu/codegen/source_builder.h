// A kernel's source is made in two stages. The first stage is quick: it collects a launch's buffers and scalar
// arguments, and the loop's form, which is everything that the text may depend on. The second stage writes the text,
// and runs only once for each form. So a plan for new sizes reuses the texts and kernels of an earlier plan.
#pragma once

#include <functional>

#include "primitiv/devices/gpu/codegen/loop_source.h"
#include "primitiv/plan/key.h"

namespace primitiv::devices::gpu {

/// A number in a kernel: a literal, or the index of a scalar argument.
struct Number {
  u32 value = 0;
  bool is_argument = false;

  std::string text() const;
};

class SourceBuilder {
 public:
  /// `skeleton` becomes part of the form, so that different generators never share a text.
  SourceBuilder(const Target &target, u32 skeleton);

  Number scalar(const ScalarArgument &scalar);
  Number scalar(u32 value) { return scalar({ScalarArgument::Kind::NUMBER, value}); }
  Number literal(u32 value);
  /// Returns the buffer's number.
  u32 buffer(u32 slot, plan::Type type);
  /// Adds to the form.
  void note(std::span<const u32> facts);

  /// Returns the source. `write` is called only for a new form; it returns the text, and may change `source.cells`.
  LoopSource finish(const std::function<std::string()> &write);

  LoopSource source;

 private:
  std::string declarations() const;

  Dialect dialect_;
  plan::Key form_;
};

}  // namespace primitiv::devices::gpu
