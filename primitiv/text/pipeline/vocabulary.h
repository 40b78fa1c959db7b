// The table of tokens and their ids.
#pragma once

#include <cstdint>

#include "primitiv/text/common/value.h"

namespace primitiv::text {

using Id = std::uint32_t;
using Ids = std::vector<Id>;

inline constexpr Id NO_ID = ~Id{0};
/// Ids must be below this. The largest published vocabularies have a million tokens.
inline constexpr Id MAX_TOKENS = 1 << 22;

/// Throws unless the value is an integer that can be an id.
Id read_id(const Value &value);

class Vocabulary {
 public:
  Vocabulary() = default;
  /// `tokens` is a dict of ids, or Unigram's list of tokens with their scores.
  explicit Vocabulary(const Value &tokens);
  Vocabulary(Vocabulary &&) = default;
  Vocabulary &operator=(Vocabulary &&) = default;

  /// A token that is already there takes the new id, and its old one still names it.
  void add(const std::string &token, Id id);

  /// NO_ID if the token is not there.
  Id find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found != ids_.end() ? found->second : NO_ID;
  }
  /// Throws if the token is not there.
  Id at(std::string_view token) const;
  /// Null if the id has no token.
  const std::string *token_of(Id id) const { return id < tokens_.size() ? tokens_[id] : nullptr; }
  /// Appends the token <0xNN> for each byte and returns true, or else changes nothing if one is missing.
  bool append_byte_tokens(std::string_view bytes, Ids &ids) const;

  /// One more than the largest id.
  Id size() const { return tokens_.size(); }
  const StringMap<Id> &ids() const { return ids_; }

 private:
  StringMap<Id> ids_;
  std::vector<const std::string *> tokens_;  ///< They point at the keys above.
};

}  // namespace primitiv::text
