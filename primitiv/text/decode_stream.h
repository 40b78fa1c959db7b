// Decoding tokens one at a time, while a model writes them.
#pragma once

#include "primitiv/text/tokenizer.h"

namespace primitiv::text {

/// Gives the text of a growing sequence piece by piece. A token may end within a character, and its spacing may depend
/// on the token before it, so decoding each by itself would be wrong.
class PRIMITIV_TEXT_API DecodeStream {
 public:
  /// `prompt` holds the ids that the new ones continue. Its text is not given.
  explicit DecodeStream(Tokenizer tokenizer, const Ids &prompt = {}, bool skip_special_tokens = true);

  /// The text that this token completes, which is whole UTF-8 and may be empty.
  std::string push(std::uint32_t id);
  /// What is still held back after the last token, with U+FFFD for an unfinished character.
  std::string finish();

 private:
  std::string release(const std::string &text);

  Tokenizer tokenizer_;
  bool skips_special_tokens_;
  Ids window_;             ///< The last tokens whose text has been given, and then those that are held back.
  std::size_t given_ = 0;  ///< The number of the former.
  std::string given_text_;
};

}  // namespace primitiv::text
