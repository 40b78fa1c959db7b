#include "primitiv/text/pipeline/normalizer.h"

#include <algorithm>

#include "primitiv/text/common/unicode.h"
#include "primitiv/text/pipeline/byte_level.h"
#include "primitiv/text/pipeline/pattern.h"
#include "primitiv/text/pipeline/precompiled.h"
#include "primitiv/text/pipeline/steps.h"

namespace primitiv::text {

namespace {

using Step = Normalizer::Step;

constexpr char32_t DROPPED = 0xffffffff;

/// A step that never grows a text by more than a small factor.
template <typename Rewrite>
Step rewriting(const Rewrite &rewrite) {
  return [rewrite](std::string_view text, std::size_t /*max_size*/) { return std::string(rewrite(text)); };
}

/// A step that replaces each character by another, or drops it.
Step mapping(char32_t (*map)(char32_t)) {
  return rewriting([map](std::string_view text) {
    std::string result;
    for (std::size_t place = 0; place < text.size();) {
      if (const char32_t mapped = map(next_character(text, place)); mapped != DROPPED) append_character(result, mapped);
    }
    return result;
  });
}

Step normal_form(NormalForm form) {
  return rewriting([form](std::string_view text) { return normalize(text, form); });
}

char32_t clean_for_bert(char32_t c) {
  if (c == '\t' || c == '\n' || c == '\r') return ' ';
  if (c == 0xfffd || has_category(c, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO)) return DROPPED;
  return is_whitespace(c) ? U' ' : c;
}

/// SentencePiece's cleaning for machine translation.
char32_t clean_for_nmt(char32_t c) {
  const bool is_space = c == '\t' || c == '\n' || c == '\f' || c == '\r' || c == 0x1680 ||
                        (c >= 0x200b && c <= 0x200f) || c == 0x2028 || c == 0x2029 || c == 0x2581 || c == 0xfeff ||
                        c == 0xfffd;
  if (is_space) return ' ';
  return (c > 0 && c < ' ') || c == 0x7f || c == 0x8f || c == 0x9f ? DROPPED : c;
}

char32_t drop_mark(char32_t c) { return has_category(c, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) ? DROPPED : c; }
char32_t drop_nonspacing_mark(char32_t c) { return category_of(c) == UTF8PROC_CATEGORY_MN ? DROPPED : c; }

/// The ranges are those of `tokenizers`, whose extension E begins 256 characters later than Unicode's.
bool is_ideograph(char32_t c) {
  static constexpr std::pair<char32_t, char32_t> RANGES[] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                                             {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                                             {0x2f800, 0x2fa1f}};
  return c >= RANGES[0].first &&
         std::ranges::any_of(RANGES, [c](const auto &range) { return c >= range.first && c <= range.second; });
}

std::string space_ideographs(std::string_view text) {
  std::string result;
  for (std::size_t place = 0; place < text.size();) {
    const char32_t character = next_character(text, place);
    const bool stands_alone = is_ideograph(character);
    if (stands_alone) result += ' ';
    append_character(result, character);
    if (stands_alone) result += ' ';
  }
  return result;
}

void add_bert_steps(const Value &settings, std::vector<Step> &steps) {
  const bool lowers = settings.get("lowercase", true).boolean();
  if (settings.get("clean_text", true).boolean()) steps.push_back(mapping(clean_for_bert));
  if (settings.get("handle_chinese_chars", true).boolean()) steps.push_back(rewriting(&space_ideographs));
  if (settings.get("strip_accents", lowers).boolean()) {
    steps.push_back(normal_form(NormalForm::NFD));
    steps.push_back(mapping(drop_nonspacing_mark));
  }
  if (lowers) steps.push_back(rewriting(&to_lower));
}

Step read_step(const std::string &type, const Value &settings) {
  if (type == "NFC") return normal_form(NormalForm::NFC);
  if (type == "NFD") return normal_form(NormalForm::NFD);
  if (type == "NFKC") return normal_form(NormalForm::NFKC);
  if (type == "NFKD") return normal_form(NormalForm::NFKD);
  if (type == "Lowercase") return rewriting(&to_lower);
  if (type == "StripAccents") return mapping(drop_mark);
  if (type == "Nmt") return mapping(clean_for_nmt);
  if (type == "ByteLevel") return rewriting(&spell_bytes);
  if (type == "Strip") {
    const bool left = settings["strip_left"].boolean(), right = settings["strip_right"].boolean();
    return rewriting([left, right](std::string_view text) {
      if (left) text = strip_start(text, is_whitespace);
      return right ? strip_end(text, is_whitespace) : text;
    });
  }
  if (type == "Prepend") {
    return rewriting([prefix = settings["prepend"].string()](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    });
  }
  if (type == "Replace") {
    return [pattern = Pattern::read(settings["pattern"]), content = settings["content"].string()](
               std::string_view text, std::size_t max_size) { return pattern.replace_all(text, content, max_size); };
  }
  if (type == "Precompiled") {
    return [rules = PrecompiledRules(settings.get("precompiled_charsmap", "").string())](
               std::string_view text, std::size_t max_size) { return rules.apply(text, max_size); };
  }
  PRIMITIV_FAIL("this type is not supported");
}

}  // namespace

Normalizer::Normalizer(const Value &stage) {
  read_steps(stage, "normalizers", [&](const std::string &type, const Value &settings) {
    type == "BertNormalizer" ? add_bert_steps(settings, steps_) : steps_.push_back(read_step(type, settings));
  });
}

std::string Normalizer::apply(std::string_view text) const {
  const std::size_t max_size = max_grown_size(text.size());
  std::string result(text);
  for (const Step &step : steps_) {
    result = step(result, max_size);
    PRIMITIV_REQUIRE(result.size() <= max_size, "the normalizer makes the text grow past {} bytes", max_size);
  }
  return result;
}

}  // namespace primitiv::text
