// A kernel's source is made in two stages. The first is quick: it collects the buffers and words of a launch, and the
// loop's form, which is all that the text may depend on. The second writes the text, only once for each form. So a plan
// for new sizes reuses the texts and kernels of an earlier one.
#pragma once

#include <functional>

#include "primitiv/devices/gpu/codegen/loop_source.h"
#include "primitiv/plan/key.h"

namespace primitiv::devices::gpu {

/// A number in a kernel: a literal, or the place of a word.
struct Number {
  u32 value = 0;
  bool is_word = false;

  std::string text() const;
};

class SourceBuilder {
 public:
  /// `skeleton` tells apart the ways to write a text.
  SourceBuilder(const Target &target, u32 skeleton);

  Number word(const Word &word);
  Number word(u32 value) { return word({Word::Kind::NUMBER, value}); }
  Number literal(u32 value);
  /// Returns the buffer's number.
  u32 buffer(u32 slot, plan::Type type);
  /// Adds to the form.
  void note(std::span<const u32> facts);

  /// Unless the form is known, `write` gives its text, and may change the `cells`.
  LoopSource finish(const std::function<std::string()> &write);

  LoopSource source;

 private:
  std::string declarations() const;

  Dialect dialect_;
  plan::Key form_;
};

}  // namespace primitiv::devices::gpu
