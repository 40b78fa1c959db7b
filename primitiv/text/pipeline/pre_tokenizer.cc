#include "primitiv/text/pipeline/pre_tokenizer.h"

#include <algorithm>
#include <utility>

#include "primitiv/text/common/unicode.h"
#include "primitiv/text/pipeline/byte_level.h"
#include "primitiv/text/pipeline/pattern.h"
#include "primitiv/text/pipeline/steps.h"

namespace primitiv::text {

namespace {

using Step = PreTokenizer::Step;
using Finder = std::function<Spans(std::string_view)>;

constexpr const char *GPT2_WORDS = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// This is \w+|[^\w\s]+, with \w spelt out as Rust's engine defines it.
constexpr const char *WORDS_AND_SYMBOLS = R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}]+|)"
                                          R"([^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}\s]+)";

/// What becomes of a delimiter.
enum class Behavior { REMOVED, ISOLATED, MERGED_WITH_PREVIOUS, MERGED_WITH_NEXT, CONTIGUOUS };

Behavior read_behavior(const std::string &name) {
  if (name == "Removed") return Behavior::REMOVED;
  if (name == "Isolated") return Behavior::ISOLATED;
  if (name == "MergedWithPrevious") return Behavior::MERGED_WITH_PREVIOUS;
  if (name == "MergedWithNext") return Behavior::MERGED_WITH_NEXT;
  if (name == "Contiguous") return Behavior::CONTIGUOUS;
  PRIMITIV_FAIL("the behavior \"{}\" is not supported", name);
}

/// Whether two neighbouring stretches, each a delimiter or not, belong to one word.
bool joins(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case Behavior::MERGED_WITH_PREVIOUS: return !left_is_delimiter && right_is_delimiter;
    case Behavior::MERGED_WITH_NEXT: return left_is_delimiter && !right_is_delimiter;
    case Behavior::CONTIGUOUS: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

/// The delimiters are what `find` finds or, if `inverts`, what lies between.
Step splitting(Finder find, Behavior behavior, bool inverts = false) {
  return [find = std::move(find), behavior, inverts](Word whole, const WordSink &sink) {
    Span word = {0, 0};
    bool ends_in_delimiter = false;
    const auto finish_word = [&] {
      if (word.end > word.start && !(behavior == Behavior::REMOVED && ends_in_delimiter))
        sink({whole.text.substr(word.start, word.end - word.start), whole.is_first && word.start == 0});
      word.start = word.end;
    };
    const auto add_stretch = [&](std::size_t end, bool is_delimiter) {
      if (!joins(behavior, ends_in_delimiter, is_delimiter)) finish_word();
      word.end = end;
      ends_in_delimiter = is_delimiter;
    };
    for (const Span &match : find(whole.text)) {
      if (match.start > word.end) add_stretch(match.start, inverts);
      add_stretch(match.end, !inverts);
    }
    if (word.end < whole.text.size()) add_stretch(whole.text.size(), inverts);
    finish_word();
  };
}

Finder matches_of(Pattern pattern) {
  return [pattern = std::move(pattern)](std::string_view text) { return pattern.find_all(text); };
}

Finder each_character(bool (*is_wanted)(char32_t)) {
  return [is_wanted](std::string_view text) {
    Spans found;
    for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
      if (is_wanted(next_character(text, end))) found.push_back({start, end});
    }
    return found;
  };
}

/// BERT counts all of ASCII's symbols as punctuation.
bool is_punctuation(char32_t c) {
  if (c >= 0x80) return has_category(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
  return (c >= '!' && c <= '/') || (c >= ':' && c <= '@') || (c >= '[' && c <= '`') || (c >= '{' && c <= '~');
}

bool is_numeric(char32_t c) { return has_category(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }

std::string read_character(const Value &value) {
  const std::string &text = value.string();
  PRIMITIV_REQUIRE(!text.empty() && text.size() == character_size(text[0]), "expected one character, got \"{}\"", text);
  return text;
}

void add_byte_level_steps(const Value &settings, std::vector<Step> &steps) {
  if (settings.get("add_prefix_space", true).boolean()) {
    steps.emplace_back([](Word word, const WordSink &sink) {
      word.text[0] == ' ' ? sink(word) : sink({std::string(" ").append(word.text), word.is_first});
    });
  }
  if (settings.get("use_regex", true).boolean())
    steps.push_back(splitting(matches_of(Pattern::regex(GPT2_WORDS)), Behavior::ISOLATED));
  steps.emplace_back([](Word word, const WordSink &sink) { sink({spell_bytes(word.text), word.is_first}); });
}

void add_metaspace_steps(const Value &settings, std::vector<Step> &steps) {
  const Metaspace metaspace(settings);
  steps.emplace_back([metaspace](Word word, const WordSink &sink) {
    const bool prepends = metaspace.prepend == Metaspace::Prepend::ALWAYS ||
                          (metaspace.prepend == Metaspace::Prepend::FIRST && word.is_first);
    std::string text;
    if (prepends && word.text[0] != ' ' && !word.text.starts_with(metaspace.replacement)) text = metaspace.replacement;
    for (const char byte : word.text) byte == ' ' ? text += metaspace.replacement : text += byte;
    sink({text, word.is_first});
  });
  if (settings.get("split", true).boolean())
    steps.push_back(splitting(matches_of(Pattern::literal(metaspace.replacement)), Behavior::MERGED_WITH_NEXT));
}

Step read_step(const std::string &type, const Value &settings) {
  if (type == "Whitespace") return splitting(matches_of(Pattern::regex(WORDS_AND_SYMBOLS)), Behavior::REMOVED, true);
  if (type == "WhitespaceSplit") return splitting(each_character(is_whitespace), Behavior::REMOVED);
  if (type == "CharDelimiterSplit")
    return splitting(matches_of(Pattern::literal(read_character(settings["delimiter"]))), Behavior::REMOVED);
  if (type == "Punctuation")
    return splitting(each_character(is_punctuation), read_behavior(settings.get("behavior", "Isolated").string()));
  if (type == "Digits") {
    const bool isolates = settings.get("individual_digits", false).boolean();
    return splitting(each_character(is_numeric), isolates ? Behavior::ISOLATED : Behavior::CONTIGUOUS);
  }
  if (type == "Split") {
    return splitting(matches_of(Pattern::read(settings["pattern"])), read_behavior(settings["behavior"].string()),
                     settings.get("invert", false).boolean());
  }
  PRIMITIV_FAIL("this type is not supported");
}

}  // namespace

Metaspace::Metaspace(const Value &settings) : replacement(read_character(settings["replacement"])) {
  // Older files have only `add_prefix_space`.
  const bool adds_space = settings.get("add_prefix_space", true).boolean();
  const std::string scheme = adds_space ? settings.get("prepend_scheme", "always").string() : "never";
  PRIMITIV_REQUIRE(scheme == "always" || scheme == "first" || scheme == "never",
                   "the prepend_scheme \"{}\" is not supported", scheme);
  prepend = scheme == "always" ? Prepend::ALWAYS : scheme == "first" ? Prepend::FIRST : Prepend::NEVER;
}

PreTokenizer::PreTokenizer(const Value &stage) {
  bool has_byte_level = false;
  read_steps(stage, "pretokenizers", [&](const std::string &type, const Value &settings) {
    if (type == "ByteLevel") {
      // Each may double the size of the text.
      PRIMITIV_REQUIRE(!std::exchange(has_byte_level, true), "more than one is not supported");
      add_byte_level_steps(settings, steps_);
    } else if (type == "Metaspace") {
      add_metaspace_steps(settings, steps_);
    } else if (type == "BertPreTokenizer") {
      steps_.push_back(splitting(each_character(is_whitespace), Behavior::REMOVED));
      steps_.push_back(splitting(each_character(is_punctuation), Behavior::ISOLATED));
    } else {
      steps_.push_back(read_step(type, settings));
    }
  });
}

void PreTokenizer::split(Word text, const WordSink &sink) const {
  // Sink i runs step i, and hands its words to the next sink.
  std::vector<WordSink> sinks(steps_.size() + 1);
  sinks.back() = sink;
  for (std::size_t i = 0; i < steps_.size(); ++i)
    sinks[i] = [&step = steps_[i], &next = sinks[i + 1]](Word word) { step(word, next); };
  sinks[0](text);
}

}  // namespace primitiv::text
