// A tokenizer.json, and after a zero byte a text to encode with it.
#include "primitiv/text.h"
#include "primitiv/text/common/unicode.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::string file = write_file(scratch("tokenizer.json"), take(input, input.find('\0')));
  take_byte(input);
  std::optional<text::Tokenizer> tokenizer;
  if (!succeeds([&] { tokenizer.emplace(file); })) return;
  // The bytes serve as ids too.
  text::Ids ids;
  for (const unsigned char byte : input) ids.push_back(byte % 16);
  succeeds([&] { expect(text::is_utf8(tokenizer->decode(ids, false)), "decoding gives UTF-8"); });
  succeeds([&] {
    text::DecodeStream stream(*tokenizer, tokenizer->encode(input));
    for (const std::uint32_t id : ids) expect(text::is_utf8(stream.push(id)), "a stream gives whole characters");
    const text::Encoding pair = tokenizer->encode_pair(input, input, {.max_length = 9});
    expect(pair.ids.size() == pair.type_ids.size(), "each token has a type");
  });
}
