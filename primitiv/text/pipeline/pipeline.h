// All stages of a tokenizer.json, in the order in which they work on a text.
#pragma once

#include "primitiv/text/pipeline/added_tokens.h"
#include "primitiv/text/pipeline/decoder.h"
#include "primitiv/text/pipeline/model.h"
#include "primitiv/text/pipeline/post_processor.h"
#include "primitiv/text/pipeline/pre_tokenizer.h"

namespace primitiv::text {

class Pipeline {
 public:
  /// `added_tokens` stands for the file's entry of that name, which other files may add to. Errors name the stage.
  Pipeline(const Value &file, const List &added_tokens);
  Pipeline(const Pipeline &) = delete;
  Pipeline &operator=(const Pipeline &) = delete;

  /// The ids of a text, without the post-processor. Throws unless it is UTF-8.
  Ids tokenize(std::string_view text) const;
  /// Appends the ids of one of the segments into which the raw pass of `added_tokens()` cuts the text. The segments do
  /// not affect each other.
  void tokenize(std::string_view text, const AddedTokens::Segment &segment, Ids &ids) const;
  std::string decode(const Ids &ids, bool skips_special_tokens) const;

  const AddedTokens &added_tokens() const { return added_tokens_; }
  const PostProcessor &post_processor() const { return post_processor_; }

  Id size() const { return std::max(vocabulary_.size(), added_tokens_.vocabulary().size()); }
  /// NO_ID if the token is not there.
  Id find(std::string_view token) const;
  /// Null if the id has no token.
  const std::string *token_of(Id id) const;

 private:
  Vocabulary vocabulary_;
  Normalizer normalizer_;
  AddedTokens added_tokens_;
  PreTokenizer pre_tokenizer_;
  WordModel model_;
  PostProcessor post_processor_;
  Decoder decoder_;
};

}  // namespace primitiv::text
