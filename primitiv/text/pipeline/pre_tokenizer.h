// The second stage of a tokenizer, which cuts the text into words. No token reaches across two words.
#pragma once

#include <functional>

#include "primitiv/text/common/value.h"

namespace primitiv::text {

struct Word {
  std::string_view text;  ///< Never empty, and valid only during the call that receives it.
  bool is_first;          ///< Whether it stands at the very start of the whole input.
};
using WordSink = std::function<void(Word)>;

/// Metaspace's settings, which its decoder shares. It writes spaces as a visible character, as SentencePiece does.
struct Metaspace {
  enum class Prepend { ALWAYS, FIRST, NEVER };

  explicit Metaspace(const Value &settings);

  std::string replacement;
  Prepend prepend;
};

class PreTokenizer {
 public:
  /// Passes the parts of a word to the sink, in order.
  using Step = std::function<void(Word, const WordSink &)>;

  explicit PreTokenizer(const Value &stage);

  void split(Word text, const WordSink &sink) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace primitiv::text
