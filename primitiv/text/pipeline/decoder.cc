#include "primitiv/text/pipeline/decoder.h"

#include <charconv>
#include <optional>
#include <utility>

#include "primitiv/text/common/unicode.h"
#include "primitiv/text/pipeline/byte_level.h"
#include "primitiv/text/pipeline/pattern.h"
#include "primitiv/text/pipeline/pre_tokenizer.h"
#include "primitiv/text/pipeline/steps.h"

namespace primitiv::text {

namespace {

using Step = Decoder::Step;
using Tokens = Decoder::Tokens;

std::string joined(const Tokens &tokens) {
  std::string text;
  for (const std::string &token : tokens) text += token;
  return text;
}

void separate_by_spaces(Tokens &tokens, std::size_t /*max_size*/) {
  for (std::size_t i = 0; i + 1 < tokens.size(); ++i) tokens[i] += ' ';
}

void decode_byte_level(Tokens &tokens, std::size_t /*max_size*/) {
  std::string bytes;
  for (const std::string &token : tokens) append_spelt_bytes(bytes, token);
  tokens = {repair_utf8(bytes)};
}

/// The byte of a token <0xNN>.
std::optional<char> byte_of(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

/// A run of byte tokens becomes its text or, unless all of it is UTF-8, a replacement character for each byte.
void decode_byte_fallback(Tokens &tokens, std::size_t /*max_size*/) {
  std::string bytes;
  const auto finish_run = [&] {
    if (!is_utf8(bytes)) {
      tokens.insert(tokens.end(), bytes.size(), std::string(REPLACEMENT_CHARACTER));
    } else if (!bytes.empty()) {
      tokens.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string &token : std::exchange(tokens, {})) {
    if (const std::optional<char> byte = byte_of(token)) {
      bytes += *byte;
    } else {
      finish_run();
      tokens.push_back(std::move(token));
    }
  }
  finish_run();
}

/// Removes the spaces that BERT's pre-tokenizer puts before punctuation and within English contractions.
void clean_up(std::string &token) {
  static constexpr std::pair<std::string_view, std::string_view> RULES[] = {
      {" .", "."},   {" ?", "?"},           {" !", "!"},   {" ,", ","},     {" ' ", "'"},   {" n't", "n't"},
      {" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto &[from, to] : RULES) {
    if (token.find(from) != token.npos)
      token = Pattern::literal(std::string(from)).replace_all(token, to, token.size());
  }
}

Step read_wordpiece(const Value &settings) {
  return [prefix = settings.get("prefix", "##").string(), cleans_up = settings.get("cleanup", true).boolean()](
             Tokens &tokens, std::size_t /*max_size*/) {
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      std::string &token = tokens[i];
      if (i > 0) token = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
      if (cleans_up) clean_up(token);
    }
  };
}

/// Which token a marker is dropped from, since no space stood there.
enum class Exempt { NONE, FIRST, LAST };

Step replacing(Pattern pattern, std::string content, Exempt exempt = Exempt::NONE) {
  return [pattern = std::move(pattern), content = std::move(content), exempt](Tokens &tokens, std::size_t room) {
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const bool drops = (exempt == Exempt::FIRST && i == 0) || (exempt == Exempt::LAST && i + 1 == tokens.size());
      tokens[i] = pattern.replace_all(tokens[i], drops ? std::string_view() : content, room);
      room -= std::min(room, tokens[i].size());
    }
  };
}

Step read_strip(const Value &settings) {
  const std::u32string content = characters_of(settings["content"].string());
  PRIMITIV_REQUIRE(content.size() == 1, "the content must be one character");
  return [stripped = content[0], at_start = settings["start"].integer(), at_end = settings["stop"].integer()](
             Tokens &tokens, std::size_t /*max_size*/) {
    for (std::string &token : tokens) {
      std::int64_t count = 0;
      const std::string_view rest = strip_start(token, [&](char32_t c) { return c == stripped && count++ < at_start; });
      count = 0;
      token = std::string(strip_end(rest, [&](char32_t c) { return c == stripped && count++ < at_end; }));
    }
  };
}

Step read_step(const std::string &type, const Value &settings) {
  if (type == "ByteLevel") return decode_byte_level;
  if (type == "ByteFallback") return decode_byte_fallback;
  if (type == "Fuse") return [](Tokens &tokens, std::size_t /*max_size*/) { tokens = {joined(tokens)}; };
  if (type == "WordPiece") return read_wordpiece(settings);
  if (type == "Strip") return read_strip(settings);
  if (type == "Replace") return replacing(Pattern::read(settings["pattern"]), settings["content"].string());
  if (type == "BPEDecoder") return replacing(Pattern::literal(settings["suffix"].string()), " ", Exempt::LAST);
  if (type == "Metaspace") {
    const Metaspace metaspace(settings);
    const Exempt exempt = metaspace.prepend == Metaspace::Prepend::NEVER ? Exempt::NONE : Exempt::FIRST;
    return replacing(Pattern::literal(metaspace.replacement), " ", exempt);
  }
  PRIMITIV_FAIL("this type is not supported");
}

}  // namespace

Decoder::Decoder(const Value &stage) {
  if (stage.is_absent()) steps_.emplace_back(separate_by_spaces);
  read_steps(stage, "decoders",
             [&](const std::string &type, const Value &settings) { steps_.push_back(read_step(type, settings)); });
}

std::string Decoder::apply(Tokens tokens) const {
  std::size_t size = tokens.size();
  for (const std::string &token : tokens) size += token.size();
  for (const Step &step : steps_) step(tokens, max_grown_size(size));
  return joined(tokens);
}

}  // namespace primitiv::text
