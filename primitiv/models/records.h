// Text files, and the records of JSONL files. Errors name the file and the line.
#pragma once

#include <functional>

#include "primitiv/models/json.h"
#include "primitiv/text/chat_template.h"

namespace primitiv::models {

/// A UTF-8 file of at most 1 GiB, without its byte-order mark and with "\n" for each kind of line end.
std::string read_text_file(const std::string &path);
/// Calls `use` for each line that is not blank, with the place to name in an error.
void for_each_line(std::string_view text, const std::string &path,
                   const std::function<void(std::string_view line, const std::string &place)> &use);
/// Whether the file is named like JSONL, or its first line is a JSON object.
bool is_jsonl(const std::string &path, std::string_view text);
/// Throws unless the line is an object of at most 64 MiB.
Json parse_record(std::string_view line, const std::string &place);

/// What one line of a language model's data says: either a conversation, or a text.
struct TrainingRecord {
  std::vector<text::Message> messages;
  std::size_t prompt_messages = 0;  ///< The first messages, whose answers are not scored.
  std::string variables;            ///< For the chat template.
  std::string prompt, completion;   ///< Only the completion is scored.
};

TrainingRecord parse_training_record(std::string_view line, const std::string &place);

}  // namespace primitiv::models
