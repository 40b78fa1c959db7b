#include "primitiv/text/pipeline/pattern.h"

#include <oniguruma.h>

#include <mutex>

#include "primitiv/base/require.h"
#include "primitiv/text/common/unicode.h"

namespace primitiv::text {

namespace {

constexpr std::size_t MAX_PATTERN_SIZE = 1 << 16;
/// The steps of backtracking that one search may take. Published patterns take a few for each byte.
constexpr std::size_t RETRIES = 1'000'000, RETRIES_PER_BYTE = 100;

const OnigUChar *bytes_of(std::string_view text) { return reinterpret_cast<const OnigUChar *>(text.data()); }

std::string error_text(int status, OnigErrorInfo details = {}) {
  OnigUChar text[ONIG_MAX_ERROR_MESSAGE_LEN] = {};
  onig_error_code_to_str(text, status, &details);
  return reinterpret_cast<const char *>(text);
}

void free_region(OnigRegion *region) { onig_region_free(region, 1); }

}  // namespace

Pattern Pattern::read(const Value &description) {
  const Value text = description["String"];
  return text.is_absent() ? regex(description["Regex"].string()) : literal(text.string());
}

Pattern Pattern::literal(std::string text) {
  if (text.empty()) return regex("(?:)");
  PRIMITIV_REQUIRE(text.size() <= MAX_PATTERN_SIZE, "a pattern may have at most {} bytes", MAX_PATTERN_SIZE);
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  PRIMITIV_REQUIRE(source.size() <= MAX_PATTERN_SIZE, "a pattern may have at most {} bytes", MAX_PATTERN_SIZE);
  // Later releases, which tokenizers has, count symbols as punctuation too.
  PRIMITIV_REQUIRE(ONIGURUMA_VERSION_INT >= 60909 || source.find("punct:]") == source.npos,
                   "[:punct:] in the pattern \"{}\" needs Oniguruma 6.9.9 or later", source);
  // Oniguruma fills its global tables while it compiles. Searching needs no lock.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  OnigEncoding utf8 = ONIG_ENCODING_UTF8;
  onig_initialize(&utf8, 1);
  OnigRegex compiled = nullptr;
  OnigErrorInfo details = {};
  const int status = onig_new(&compiled, bytes_of(source), bytes_of(source) + source.size(), ONIG_OPTION_NONE, utf8,
                              ONIG_SYNTAX_ONIGURUMA, &details);
  PRIMITIV_REQUIRE(status == ONIG_NORMAL, "cannot compile the pattern \"{}\": {}", source, error_text(status, details));
  Pattern pattern;
  pattern.regex_.reset(compiled, onig_free);
  return pattern;
}

Spans Pattern::find_all(std::string_view text) const {
  if (text.empty()) return {};
  if (regex_) return search(text);
  Spans matches;
  for (std::size_t start = text.find(literal_); start != text.npos; start = text.find(literal_, matches.back().end))
    matches.push_back({start, start + literal_.size()});
  return matches;
}

Spans Pattern::search(std::string_view text) const {
  PRIMITIV_REQUIRE(text.size() >> 31 == 0, "a text must be shorter than 2 GiB, got {} bytes", text.size());
  const std::unique_ptr<OnigRegion, void (*)(OnigRegion *)> region(onig_region_new(), free_region);
  const std::unique_ptr<OnigMatchParam, void (*)(OnigMatchParam *)> limits(onig_new_match_param(),
                                                                           onig_free_match_param);
  if (!region || !limits) throw std::bad_alloc();
  onig_set_retry_limit_in_match_of_match_param(limits.get(), RETRIES + RETRIES_PER_BYTE * text.size());
  onig_set_retry_limit_in_search_of_match_param(limits.get(), RETRIES + RETRIES_PER_BYTE * text.size());

  Spans matches;
  const OnigUChar *begin = bytes_of(text), *end = begin + text.size();
  for (std::size_t next = 0; next <= text.size();) {
    const int status = onig_search_with_param(regex_.get(), begin, end, begin + next, end, region.get(),
                                              ONIG_OPTION_NONE, limits.get());
    if (status == ONIG_MISMATCH) break;
    PRIMITIV_REQUIRE(status >= 0, "a pattern of the tokenizer fails on this text: {}", error_text(status));
    const Span match = {static_cast<std::size_t>(region->beg[0]), static_cast<std::size_t>(region->end[0])};
    const auto is_boundary = [&](std::size_t place) { return place == text.size() || !is_continuation(text[place]); };
    PRIMITIV_REQUIRE(
        next <= match.start && match.start <= match.end && is_boundary(match.start) && is_boundary(match.end),
        "a pattern of the tokenizer matches backwards or within a character");
    // An empty match counts, except right after another match.
    if (match.start < match.end || matches.empty() || matches.back().end < match.end) {
      matches.push_back(match);
      next = match.end;
    } else {
      next += next < text.size() ? character_size(text[next]) : 1;
    }
  }
  return matches;
}

std::string Pattern::replace_all(std::string_view text, std::string_view replacement, std::size_t max_size) const {
  std::string result;
  std::size_t done = 0;
  for (const Span &match : find_all(text)) {
    result.append(text.substr(done, match.start - done)).append(replacement);
    PRIMITIV_REQUIRE(result.size() <= max_size, "a replacement makes the text grow past {} bytes", max_size);
    done = match.end;
  }
  return result.append(text.substr(done));
}

}  // namespace primitiv::text
