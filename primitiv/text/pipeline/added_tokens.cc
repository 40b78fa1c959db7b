#include "primitiv/text/pipeline/added_tokens.h"

#include <algorithm>

#include "primitiv/text/common/unicode.h"

namespace primitiv::text {

namespace {

bool is_word_character(char32_t c) {
  return has_category(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) || category_of(c) == UTF8PROC_CATEGORY_PC ||
         c == 0x200c || c == 0x200d;
}

bool stands_alone(std::string_view text, std::size_t start, std::size_t end) {
  return (start == 0 || !is_word_character(previous_character(text, start))) &&
         (end == text.size() || !is_word_character(next_character(text, end)));
}

}  // namespace

AddedTokens::AddedTokens(const List &entries, const Vocabulary &model, const Normalizer &normalizer) {
  Id next = model.size();
  for (const Value &entry : entries) {
    const std::string text = entry["content"].string();
    if (text.empty()) continue;
    const Id known = std::min(vocabulary_.find(text), model.find(text)), id = known != NO_ID ? known : next++;
    const auto flag = [&](const char *name, bool otherwise = false) { return entry.get(name, otherwise).boolean(); };
    vocabulary_.add(text, id);
    tokens_[id] = {flag("special") || is_special(id), flag("normalized", !flag("special")), flag("single_word"),
                   flag("lstrip"), flag("rstrip")};
  }
  std::map<std::string, Id> raw, normalized;
  for (Id id = 0; id < vocabulary_.size(); ++id) {
    const std::string *text = vocabulary_.token_of(id);
    if (text == nullptr) continue;
    Token &token = tokens_.at(id);
    token.text = token.is_normalized ? normalizer.apply(*text) : *text;
    (token.is_normalized ? normalized : raw).emplace(token.text, id);
  }
  raw_ = TokenFinder(raw);
  normalized_ = TokenFinder(normalized);
}

std::vector<AddedTokens::Segment> AddedTokens::split(std::string_view text, Pass pass) const {
  std::vector<Segment> segments;
  std::size_t done = 0;
  for (const TokenFinder::Match &match : (pass == Pass::RAW ? raw_ : normalized_).find(text)) {
    const Token &token = tokens_.at(match.id);
    std::size_t start = match.start, end = start + match.size;
    if (token.is_whole_word && !stands_alone(text, start, end)) continue;
    // A token that is made of spaces may lie among those that the one before it has swallowed.
    if (token.strips_left)
      start = done + (start > done ? strip_end(text.substr(done, start - done), is_whitespace).size() : 0);
    if (token.strips_right) end = text.size() - strip_start(text.substr(std::max(end, done)), is_whitespace).size();
    if (done < start) segments.push_back({done, start, NO_ID});
    if (start < end) segments.push_back({start, end, match.id});
    done = end;
  }
  if (done < text.size()) segments.push_back({done, text.size(), NO_ID});
  return segments;
}

}  // namespace primitiv::text
