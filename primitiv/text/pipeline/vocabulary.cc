#include "primitiv/text/pipeline/vocabulary.h"

#include "primitiv/base/require.h"

namespace primitiv::text {

Id read_id(const Value &value) {
  const std::int64_t id = value.integer();
  PRIMITIV_REQUIRE(id >= 0 && id < MAX_TOKENS, "an id must be between 0 and {}, got {}", MAX_TOKENS - 1, id);
  return id;
}

Vocabulary::Vocabulary(const Value &tokens) {
  if (tokens.is(Value::Kind::LIST)) {
    ids_.reserve(tokens.list().size());
    for (const Value &entry : tokens.list()) {
      PRIMITIV_REQUIRE(entry.list().size() == 2, "each entry of the vocab must be a token with its score");
      add(entry.list()[0].string(), size());
    }
  } else {
    ids_.reserve(tokens.dict().size());
    for (const auto &[token, id] : tokens.dict()) add(token, read_id(id));
  }
}

void Vocabulary::add(const std::string &token, Id id) {
  PRIMITIV_REQUIRE(id < MAX_TOKENS, "there may be at most {} tokens", MAX_TOKENS);
  if (id >= size()) tokens_.resize(id + 1);
  tokens_[id] = &ids_.insert_or_assign(token, id).first->first;
}

Id Vocabulary::at(std::string_view token) const {
  const Id id = find(token);
  PRIMITIV_REQUIRE(id != NO_ID, "the vocab lacks \"{}\"", token);
  return id;
}

bool Vocabulary::append_byte_tokens(std::string_view bytes, Ids &ids) const {
  constexpr const char *DIGITS = "0123456789ABCDEF";
  const std::size_t start = ids.size();
  for (const unsigned char byte : bytes) {
    const Id id = find(std::string{'<', '0', 'x', DIGITS[byte / 16], DIGITS[byte % 16], '>'});
    if (id == NO_ID) {
      ids.resize(start);
      return false;
    }
    ids.push_back(id);
  }
  return true;
}

}  // namespace primitiv::text
