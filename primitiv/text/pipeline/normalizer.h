// The first stage of a tokenizer, which rewrites the text: case, accents, Unicode's normal forms and the like.
#pragma once

#include <functional>

#include "primitiv/text/common/value.h"

namespace primitiv::text {

class Normalizer {
 public:
  /// Takes the text and the size past which it may throw instead of growing.
  using Step = std::function<std::string(std::string_view, std::size_t)>;

  explicit Normalizer(const Value &stage);

  std::string apply(std::string_view text) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace primitiv::text
