// A regular expression over UTF-8, as the tokenizers library reads it.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

class Pattern {
 public:
  explicit Pattern(std::string_view source) {
    // PCRE2's \s also takes U+180E, which Unicode no longer counts as a space.
    std::string text;
    for (std::size_t i = 0; i < source.size();) {
      const std::string_view unit = source.substr(i, source[i] == '\\' ? 2 : 1);
      text += unit == "\\s" ? "\\p{White_Space}" : unit == "\\S" ? "\\P{White_Space}" : unit;
      i += unit.size();
    }
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(units(text), text.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr));
    if (!code_) throw std::runtime_error("cannot compile the pattern " + std::string(source) + ": " + message(error));
  }

  // Appends the matches and what lies between them. Throws unless the text is UTF-8.
  void split(std::string_view text, std::vector<std::string_view> &pieces) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data *)> match(pcre2_match_data_create(1, nullptr),
                                                                                pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match.get());
    std::size_t done = 0;
    while (done < text.size()) {
      // The first match checks the whole text.
      const unsigned options = PCRE2_NOTEMPTY | (done > 0 ? PCRE2_NO_UTF_CHECK : 0);
      const int status = pcre2_match(code_.get(), units(text), text.size(), done, options, match.get(), nullptr);
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) throw std::runtime_error("cannot cut the text into words: " + message(status));
      if (bounds[0] > done) pieces.push_back(text.substr(done, bounds[0] - done));
      pieces.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
      done = bounds[1];
    }
    if (done < text.size()) pieces.push_back(text.substr(done));
  }

 private:
  static PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }
  static std::string message(int error) {
    PCRE2_UCHAR text[200] = {};
    pcre2_get_error_message(error, text, sizeof text);
    return reinterpret_cast<const char *>(text);
  }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code *)> code_{nullptr, pcre2_code_free};
};
