#include "terminal.h"

#include <primitiv/base/error.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cwchar>
#include <cwctype>

std::string printable(std::string_view text, std::string_view kept) {
  static const auto utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const auto previous = uselocale(utf8);
  std::string shown;
  while (!text.empty()) {
    wchar_t character = 0;
    std::mbstate_t state = {};
    std::size_t size = std::mbrtowc(&character, text.data(), text.size(), &state);
    if (size > 0 && size <= text.size() && (std::iswcntrl(character) == 0 || kept.find(text[0]) != kept.npos)) {
      shown += text.substr(0, size);
    } else {
      const unsigned char byte = text[0];
      shown += {'\\', 'x', "0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
      size = 1;
    }
    text.remove_prefix(size);
  }
  uselocale(previous);
  return shown;
}

std::string model_output(std::string_view text) {
  return isatty(STDOUT_FILENO) != 0 ? printable(text, "\n\t") : std::string(text);
}

int report_failure(const char *program, const std::exception &error) {
  // The library's messages may have several lines, such as a compiler's log.
  const bool has_lines = dynamic_cast<const primitiv::Error *>(&error) != nullptr;
  std::fprintf(stderr, "%s: %s\n", program, printable(error.what(), has_lines ? "\n" : "").c_str());
  return 1;
}
