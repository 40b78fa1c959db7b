// The stage of a tokenizer that joins tokens into text again.
#pragma once

#include <functional>

#include "primitiv/text/common/value.h"

namespace primitiv::text {

class Decoder {
 public:
  using Tokens = std::vector<std::string>;
  /// Rewrites the tokens, and may join them. It may throw instead of letting their total size pass the second argument.
  using Step = std::function<void(Tokens &, std::size_t)>;

  explicit Decoder(const Value &stage);

  std::string apply(Tokens tokens) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace primitiv::text
