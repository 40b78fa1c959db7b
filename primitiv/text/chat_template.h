// Writing a conversation as the text that a chat model was trained on.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "primitiv/base/error.h"
#include "primitiv/text/api.h"

/// Tokenizers and chat templates, in the optional library primitiv::text.
namespace primitiv::text {

/// One turn of a conversation.
struct Message {
  std::string role;     ///< Usually "system", "user", "assistant" or "tool".
  std::string content;  ///< UTF-8.
  /// Empty, or a JSON object of further fields, such as `tool_calls`. One named `content` replaces the text above.
  std::string fields = {};
};

/// How a conversation is written.
struct ChatOptions {
  /// Whether the text ends with the opening of the assistant's next turn.
  bool add_generation_prompt = false;
  /// Empty, or a JSON object of further variables, such as `{"enable_thinking": false}` or `{"tools": [...]}`.
  std::string variables = {};
};

/// A chat template in Jinja, rendered as transformers' `apply_chat_template` does. Threads may share one, and a copy is
/// cheap.
class PRIMITIV_TEXT_API ChatTemplate {
 public:
  /// `special_tokens` are variables of the template, such as `bos_token`. Throws, with the line, for bad syntax and for
  /// a statement outside the subset that docs/guide/text.md lists.
  explicit ChatTemplate(std::string_view source, const std::map<std::string, std::string> &special_tokens = {});

  /// The conversation as one text, with its special tokens written out. Throws if the template refuses the messages,
  /// if it reaches a filter or a method outside the subset, or if it passes a limit.
  std::string render(const std::vector<Message> &messages, const ChatOptions &options = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace primitiv::text
