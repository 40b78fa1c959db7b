// The last stage of encoding, which puts special tokens around one text or a pair, and cuts them to a length.
#pragma once

#include "primitiv/text/pipeline/vocabulary.h"
#include "primitiv/text/tokenizer.h"

namespace primitiv::text {

class PostProcessor {
 public:
  explicit PostProcessor(const Value &stage);

  /// `texts` has the ids of one text or of two. Throws if `max_length` leaves no room for the special tokens.
  Encoding apply(std::vector<Ids> texts, const EncodeOptions &options) const;

 private:
  /// One of the texts, or else special tokens.
  struct Piece {
    std::optional<std::size_t> text;
    Ids special_tokens;
    std::uint32_t type_id;
  };
  using Template = std::vector<Piece>;

  static Template read_template(const Value &pieces, const Value &special_tokens, std::size_t text_count);

  Template single_ = {{0, {}, 0}}, pair_ = {{0, {}, 0}, {1, {}, 1}};
};

}  // namespace primitiv::text
