// Continuing a text with a language model, and holding a conversation with one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "primitiv/models/generation_options.h"
#include "primitiv/models/language_model.h"

namespace primitiv::models {

/// The tokens that the model adds to the prompt, without the one that ends the text. `on_token` gets each as soon as it
/// is chosen, and stops the generation by returning false. Of a cache, the part that the prompt starts with is reused
/// and the rest is dropped. Throws if the prompt is empty or longer than the context, or a setting is out of range.
PRIMITIV_MODELS_API text::Ids generate(LanguageModel &model, const text::Ids &prompt, const GenerationOptions &options,
                                       const std::function<bool(std::uint32_t id)> &on_token = {},
                                       Cache *cache = nullptr);

/// A conversation with a model, written by its chat template. The cache is kept from turn to turn, so the model reads
/// only what is new. The model must outlive it.
class PRIMITIV_MODELS_API Chat {
 public:
  /// The tokenizer's end token ends an answer, as those of the options do. Throws if it has no chat template.
  Chat(LanguageModel &model, text::Tokenizer tokenizer, GenerationOptions options);
  /// With the tokenizer and the generation settings of the model's folder.
  explicit Chat(LanguageModel &model);

  /// Adds the user's message and the model's answer to `messages`, and returns the answer. `on_text` gets it piece by
  /// piece, and ends it by returning false. If the context would leave too little room for an answer, the earliest
  /// exchanges are first dropped. Throws, changing no message, if the new one does not fit by itself.
  std::string reply(const std::string &message, const std::function<bool(const std::string &piece)> &on_text = {});
  /// The number of tokens in the last answer.
  std::size_t answer_length() const { return answer_length_; }

  /// The conversation so far. It may be changed between replies, such as to begin with a system message.
  std::vector<text::Message> messages;
  /// Empty, or a JSON object of variables for the template, such as `{"enable_thinking": false}`.
  std::string variables;

 private:
  text::Ids prompt_for(std::vector<text::Message> &conversation) const;

  LanguageModel &model_;
  text::Tokenizer tokenizer_;
  text::ChatTemplate template_;
  GenerationOptions options_;
  Cache cache_;
  std::size_t answer_length_ = 0;
};

}  // namespace primitiv::models
