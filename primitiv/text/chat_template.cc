#include "primitiv/text/chat_template.h"

#include "primitiv/text/common/context.h"
#include "primitiv/text/common/json.h"
#include "primitiv/text/common/unicode.h"
#include "primitiv/text/jinja/interpreter.h"
#include "primitiv/text/jinja/parser.h"

namespace primitiv::text {

namespace {

/// Sets the entries of a JSON object, which may be left empty.
void merge_object(Dict &entries, const std::string &json, const char *what) {
  if (json.empty()) return;
  within(what, [&] {
    const Value object = parse_json(json);
    for (const auto &[key, value] : object.dict()) entries.set(key, value);
  });
}

/// Templates read a message's reasoning under two names, so transformers copies it to both.
Dict with_reasoning_aliases(Dict message) {
  for (const char *name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value *reasoning = message.find(name);
    if (reasoning == nullptr || reasoning->is_absent()) continue;
    Dict aliased;
    aliased.set("thinking", *reasoning);
    for (const auto &[key, value] : message) aliased.set(key, value);
    aliased.set("reasoning_content", *reasoning);
    return aliased;
  }
  return message;
}

Value value_of(const Message &message) {
  require_utf8(message.role, "its role");
  require_utf8(message.content, "its content");
  Dict entries;
  entries.set("role", message.role);
  entries.set("content", message.content);
  merge_object(entries, message.fields, "its fields");
  return with_reasoning_aliases(std::move(entries));
}

}  // namespace

struct ChatTemplate::State {
  jinja::Node program;
  Dict variables;
};

ChatTemplate::ChatTemplate(std::string_view source, const std::map<std::string, std::string> &special_tokens) {
  within("chat template", [&] {
    Dict variables;
    for (const auto &[name, token] : special_tokens) {
      require_utf8(token, name);
      variables.set(name, token);
    }
    variables.set("tools", nullptr);
    variables.set("documents", nullptr);
    state_ = std::make_shared<State>(State{jinja::parse(source), std::move(variables)});
  });
}

std::string ChatTemplate::render(const std::vector<Message> &messages, const ChatOptions &options) const {
  return within("chat template", [&] {
    List list;
    for (const Message &message : messages)
      list.push_back(within(fmt::format("message {}", list.size()), [&] { return value_of(message); }));
    Dict variables = state_->variables;
    variables.set("messages", std::move(list));
    variables.set("add_generation_prompt", options.add_generation_prompt);
    merge_object(variables, options.variables, "the variables");
    return jinja::render(state_->program, std::move(variables));
  });
}

}  // namespace primitiv::text
