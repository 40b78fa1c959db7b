// The byte-level BPE of a tokenizer.json.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

class Tokenizer {
 public:
  // Throws, naming the part, if the file describes another kind of tokenizer.
  explicit Tokenizer(const std::string &path);

  // The text must be UTF-8.
  std::vector<std::uint32_t> encode(std::string_view text) const;
  // A token's bytes, which may begin or end within a character. An unknown id has none.
  std::string decode(std::uint32_t id) const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};
