#include "primitiv/text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "primitiv/text/common/unicode.h"
#include "primitiv/text/jinja/limits.h"

namespace primitiv::text::jinja {

namespace {

using Kind = Value::Kind;

std::string real_text(double number) {
  if (std::isnan(number)) return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == text.npos ? text + ".0" : text;
}

bool is_printable(char32_t c) {
  return c == ' ' || (category_of(c) != UTF8PROC_CATEGORY_CN && category_of(c) < UTF8PROC_CATEGORY_ZS);
}

/// Python's `repr` and JSON differ only in their words and quotes.
class Printer {
 public:
  Printer(const JsonStyle &style, bool is_json) : style_(style), is_json_(is_json) {}

  std::string run(const Value &value) {
    write(value);
    return std::move(text_);
  }

 private:
  void write(const Value &value) {
    switch (value.kind()) {
      case Kind::NONE: text_ += is_json_ ? "null" : "None"; break;
      case Kind::BOOLEAN:
        text_ += value.boolean() ? (is_json_ ? "true" : "True") : (is_json_ ? "false" : "False");
        break;
      case Kind::INTEGER: text_ += std::to_string(value.integer()); break;
      case Kind::REAL: write_real(value.number()); break;
      case Kind::STRING: write_string(value.string()); break;
      case Kind::LIST: write_list(value); break;
      case Kind::DICT: write_dict(value.dict()); break;
      default:
        if (is_json_ || !value.is(Kind::UNDEFINED)) value.refuse("a value that can be written out");
        text_ += "Undefined";
    }
  }

  void write_real(double number) {
    if (!is_json_ || std::isfinite(number)) {
      text_ += real_text(number);
    } else {
      text_ += std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    }
  }

  void write_string(std::string_view string) {
    const bool has_only_apostrophes = string.find('\'') != string.npos && string.find('"') == string.npos;
    const char quote = is_json_ || has_only_apostrophes ? '"' : '\'';
    const std::u32string_view escaped = is_json_ ? U"\\\n\r\t\b\f" : U"\\\n\r\t";
    text_ += quote;
    for (std::size_t place = 0; place < string.size();) {
      const char32_t c = next_character(string, place);
      if (const std::size_t i = escaped.find(c); i != escaped.npos || c == static_cast<char32_t>(quote)) {
        text_ += {'\\', i != escaped.npos ? "\\nrtbf"[i] : quote};
      } else if (is_json_ ? c < ' ' || (c > '~' && style_.escapes_non_ascii) : !is_printable(c)) {
        write_code(c);
      } else {
        append_character(text_, c);
      }
    }
    text_ += quote;
    require_size(text_.size());
  }

  void write_code(std::uint32_t code) {
    if (code <= 0xff && !is_json_) {
      text_ += fmt::format("\\x{:02x}", code);
    } else if (code <= 0xffff) {
      text_ += fmt::format("\\u{:04x}", code);
    } else if (is_json_) {
      text_ += fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
    } else {
      text_ += fmt::format("\\U{:08x}", code);
    }
  }

  void write_list(const Value &value) {
    PRIMITIV_REQUIRE(value.variant() != Value::Variant::GENERATOR, "a generator cannot be written out; add \"| list\"");
    const List &items = value.list();
    const bool is_tuple = value.variant() == Value::Variant::TUPLE && !is_json_;
    write_items(is_tuple ? "(" : "[", items.size(), [&](std::size_t i) { write(items[i]); });
    text_ += !is_tuple ? "]" : items.size() == 1 ? ",)" : ")";
  }

  void write_dict(const Dict &dict) {
    std::vector<const Dict::Entry *> entries;
    for (const Dict::Entry &entry : dict) entries.push_back(&entry);
    if (style_.sorts_keys) std::ranges::sort(entries, {}, &Dict::Entry::first);
    write_items("{", entries.size(), [&](std::size_t i) {
      write_string(entries[i]->first);
      text_ += style_.key_separator;
      write(entries[i]->second);
    });
    text_ += '}';
  }

  template <typename WriteItem>
  void write_items(const char *opening, std::size_t count, const WriteItem &write_item) {
    text_ += opening;
    ++depth_;
    for (std::size_t i = 0; i < count; ++i) {
      if (i > 0) text_ += style_.item_separator;
      start_line();
      write_item(i);
    }
    --depth_;
    if (count > 0) start_line();
  }

  void start_line() {
    if (style_.indent) text_ += '\n';
    for (unsigned i = 0; style_.indent && i < depth_; ++i) require_size(text_.append(*style_.indent).size());
    require_size(text_.size());
  }

  const JsonStyle &style_;
  bool is_json_;
  unsigned depth_ = 0;
  std::string text_;
};

}  // namespace

std::string to_text(const Value &value) {
  if (value.is(Kind::UNDEFINED)) return {};
  return value.is(Kind::STRING) ? value.string() : Printer(JsonStyle(), false).run(value);
}

std::string to_json(const Value &value, const JsonStyle &style) { return Printer(style, true).run(value); }

}  // namespace primitiv::text::jinja
