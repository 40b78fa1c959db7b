// Chat templates, which are rendered and then searched for their answers.
#include "primitiv/text.h"
#include "primitiv/text/common/unicode.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::vector<text::Message> messages = {
      {"user", " Hé😀\n"}, {"assistant", "ab", R"({"tool_calls": [{"x": 1.5}]})"}, {"user", ""}, {"assistant", "b"}};
  if (!succeeds([&] { expect(text::is_utf8(text::ChatTemplate(input).render(messages)), "it gives UTF-8"); })) return;
  if (input.empty()) return;  // An empty file is refused.
  write_file(scratch("chat_template.jinja"), input);
  const text::Tokenizer tokenizer(write_file(scratch("tokenizer.json"), R"({
      "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
      "added_tokens": [{"content": "<s>", "special": true}]})"));
  succeeds([&] {
    const text::ChatEncoding chat = tokenizer.encode_chat(messages);
    expect(chat.ids.size() == chat.is_answer.size(), "each token is an answer or not");
  });
}
