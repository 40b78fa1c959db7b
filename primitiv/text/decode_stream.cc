// Each new token is decoded together with those given last, and what that adds to their text is new.
#include "primitiv/text/decode_stream.h"

#include <algorithm>
#include <utility>

#include "primitiv/text/common/unicode.h"

namespace primitiv::text {

namespace {

/// Enough tokens for a whole character and the spacing before it.
constexpr std::size_t CONTEXT = 8;
/// A model that writes nothing but broken characters must not make the window grow for ever.
constexpr std::size_t MOST_HELD_BACK = 64;

}  // namespace

DecodeStream::DecodeStream(Tokenizer tokenizer, const Ids &prompt, bool skip_special_tokens)
    : tokenizer_(std::move(tokenizer)), skips_special_tokens_(skip_special_tokens) {
  // The context must have some text, and begin with a whole character.
  for (std::size_t count = std::min<std::size_t>(1, prompt.size()); count <= std::min(prompt.size(), MOST_HELD_BACK);
       count += count < CONTEXT ? 1 : CONTEXT) {
    window_.assign(prompt.end() - static_cast<std::ptrdiff_t>(count), prompt.end());
    given_text_ = tokenizer_.decode(window_, skips_special_tokens_);
    if (!given_text_.empty() && !given_text_.starts_with(REPLACEMENT_CHARACTER)) break;
  }
  given_ = window_.size();
}

std::string DecodeStream::push(std::uint32_t id) {
  if (!tokenizer_.token_of(id) || (skips_special_tokens_ && tokenizer_.is_special(id))) return {};
  window_.push_back(id);
  const std::string text = tokenizer_.decode(window_, skips_special_tokens_);
  const bool is_unfinished = text.ends_with(REPLACEMENT_CHARACTER) || text == given_text_;
  return is_unfinished && window_.size() - given_ < MOST_HELD_BACK ? std::string() : release(text);
}

std::string DecodeStream::finish() {
  return window_.size() > given_ ? release(tokenizer_.decode(window_, skips_special_tokens_)) : std::string();
}

std::string DecodeStream::release(const std::string &text) {
  window_.erase(window_.begin(), window_.begin() + static_cast<std::ptrdiff_t>(given_));
  given_ = window_.size();
  const std::string before = std::exchange(given_text_, tokenizer_.decode(window_, skips_special_tokens_));
  // A broken character among fallback bytes spoils those before it too, whose text cannot be taken back.
  return text.starts_with(before) ? text.substr(before.size()) : given_text_;
}

}  // namespace primitiv::text
