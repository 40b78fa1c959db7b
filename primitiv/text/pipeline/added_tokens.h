// The tokens that are cut out of a text before the model sees it, such as <|im_start|> and [MASK].
#pragma once

#include "primitiv/text/pipeline/normalizer.h"
#include "primitiv/text/pipeline/token_finder.h"

namespace primitiv::text {

class AddedTokens {
 public:
  /// An added token with the spaces that it swallows, or a stretch of text between two, whose id is NO_ID.
  struct Segment {
    std::size_t start, end;
    Id id;
  };
  /// Some tokens are found in the text as it is given, and the others after the normalizer has rewritten the rest.
  enum class Pass { RAW, NORMALIZED };

  /// `entries` are as in tokenizer.json. As in `tokenizers`, a token takes its id from the model's vocabulary, or else
  /// gets the next one after that, whatever its entry says.
  AddedTokens(const List &entries, const Vocabulary &model, const Normalizer &normalizer);

  /// No segment is empty.
  std::vector<Segment> split(std::string_view text, Pass pass) const;

  const Vocabulary &vocabulary() const { return vocabulary_; }
  /// What the token decodes as, which is the form in which it is found. Null unless it is an added token.
  const std::string *text_of(Id id) const { return tokens_.contains(id) ? &tokens_.at(id).text : nullptr; }
  bool is_special(Id id) const { return tokens_.contains(id) && tokens_.at(id).is_special; }

 private:
  struct Token {
    bool is_special, is_normalized, is_whole_word, strips_left, strips_right;
    std::string text = {};
  };

  Vocabulary vocabulary_;
  std::unordered_map<Id, Token> tokens_;
  TokenFinder raw_, normalized_;
};

}  // namespace primitiv::text
