// A regular expression over UTF-8. Oniguruma runs it, as it does for the tokenizers library.
#pragma once

#include <oniguruma.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

class Pattern {
 public:
  // With `is_literal`, no character of the source has a special meaning.
  explicit Pattern(std::string_view source, bool is_literal = false) {
    // Later releases, which tokenizers has, count symbols as punctuation too.
    if (ONIGURUMA_VERSION_INT < 60909 && !is_literal && source.find("punct:]") != source.npos)
      throw std::runtime_error("[:punct:] in the pattern " + std::string(source) + " needs Oniguruma 6.9.9 or later");
    OnigEncoding utf8 = ONIG_ENCODING_UTF8;
    onig_initialize(&utf8, 1);
    OnigRegex regex = nullptr;
    OnigErrorInfo details = {};
    const int status = onig_new(&regex, bytes(source), bytes(source) + source.size(), ONIG_OPTION_NONE, utf8,
                                is_literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_ONIGURUMA, &details);
    if (status != ONIG_NORMAL)
      throw std::runtime_error("cannot compile the pattern " + std::string(source) + ": " + message(status, details));
    regex_.reset(regex);
  }

  // Appends the matches and what lies between them. The text must be UTF-8. An empty match cuts it too.
  void split(std::string_view text, std::vector<std::string_view> &pieces) const {
    const std::unique_ptr<OnigRegion, void (*)(OnigRegion *)> match(
        onig_region_new(), [](OnigRegion *region) { onig_region_free(region, 1); });
    if (!match) throw std::bad_alloc();
    const OnigUChar *begin = bytes(text), *end = begin + text.size();
    std::size_t done = 0;
    const auto cut_at = [&](std::size_t place) {
      if (place > done) pieces.push_back(text.substr(done, place - done));
      done = place;
    };
    for (std::size_t next = 0; next < text.size();) {
      const int status = onig_search(regex_.get(), begin, end, begin + next, end, match.get(), ONIG_OPTION_NONE);
      if (status == ONIG_MISMATCH) break;
      if (status < 0) throw std::runtime_error("cannot cut the text into words: " + message(status, {}));
      cut_at(match->beg[0]);
      cut_at(match->end[0]);
      next = done > next ? done : next + ONIGENC_MBC_ENC_LEN(ONIG_ENCODING_UTF8, begin + next);
    }
    cut_at(text.size());
  }

 private:
  static const OnigUChar *bytes(std::string_view text) { return reinterpret_cast<const OnigUChar *>(text.data()); }
  static std::string message(int status, OnigErrorInfo details) {
    OnigUChar text[ONIG_MAX_ERROR_MESSAGE_LEN] = {};
    onig_error_code_to_str(text, status, &details);
    return reinterpret_cast<const char *>(text);
  }

  std::unique_ptr<OnigRegexType, void (*)(OnigRegex)> regex_{nullptr, onig_free};
};
