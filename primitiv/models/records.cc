#include "primitiv/models/records.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "primitiv/data/lower_case.h"
#include "primitiv/io/safetensors.h"

namespace primitiv::models {
namespace {

constexpr std::size_t MOST_FILE_BYTES = std::size_t{1} << 30, MOST_LINE_BYTES = std::size_t{64} << 20;
constexpr std::size_t MOST_MESSAGES = 1000, MOST_COLONS_WITH_TOOLS = 20000;
constexpr std::string_view BYTE_ORDER_MARK = "\uFEFF", SPACES = " \t\n";

/// A message's text, which may be given as a list of parts.
std::string content_of(const Json &content) {
  if (!content.is_list()) return content.text();
  std::string text;
  for (const Json &part : content.items()) {
    part["type"].require("text");
    text += part["text"].text();
  }
  return text;
}

/// The parts of a line that go to the template as JSON. A template writes the keys of a tool in the order that they
/// have in the file, which `Json` does not keep.
class TemplateFields {
 public:
  TemplateFields(std::string_view line, const std::string &place) : line_(line), place_(place) {}

  /// The fields of a message besides its role and text.
  std::string of_message(const std::string &list, std::size_t index) {
    nlohmann::ordered_json message = record()[list][index];
    message.erase("role");
    if (!message["content"].is_null()) message.erase("content");
    return message.dump();
  }

  std::string variables() {
    nlohmann::ordered_json all = record()["chat_template_kwargs"];
    if (!record()["tools"].is_null()) all["tools"] = record()["tools"];
    return all.dump();
  }

 private:
  nlohmann::ordered_json &record() {
    if (!record_.is_null()) return record_;
    // Parsing in order takes a time that is quadratic in the keys of an object.
    PRIMITIV_REQUIRE(static_cast<std::size_t>(std::ranges::count(line_, ':')) <= MOST_COLONS_WITH_TOOLS,
                     "{}: a conversation with tools or further fields may hold at most {} colons", place_,
                     MOST_COLONS_WITH_TOOLS);
    return record_ = nlohmann::ordered_json::parse(line_);
  }

  std::string_view line_;
  const std::string &place_;
  nlohmann::ordered_json record_;
};

void add_messages(const Json &record, const std::string &key, TemplateFields &fields, std::vector<text::Message> &all) {
  const std::vector<Json> messages = record[key].items();
  if (all.size() + messages.size() > MOST_MESSAGES)
    record.fail(fmt::format("has more than {} messages", MOST_MESSAGES));
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const Json &message = messages[i];
    message["weight"].require(1.0);
    const bool is_call = message["content"].is_null() && !message["tool_calls"].is_null();
    all.push_back({message["role"].text(), is_call ? "" : content_of(message["content"])});
    if (is_call || message.keys().size() > 2) all.back().fields = fields.of_message(key, i);
  }
}

}  // namespace

std::string read_text_file(const std::string &path) {
  std::string text = io::naming_file("read", path, [&] { return io::InputFile(path).read_rest(MOST_FILE_BYTES); });
  std::size_t size = 0;
  for (std::size_t i = text.starts_with(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.size() : 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[size++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(size);
  for_each_line(text, path, [&](std::string_view line, const std::string &place) {
    PRIMITIV_REQUIRE(line.find('\0') == line.npos && io::is_json_text(std::string(line)),
                     "{} is not UTF-8 text; save the file as UTF-8", place);
  });
  return text;
}

void for_each_line(std::string_view text, const std::string &path,
                   const std::function<void(std::string_view, const std::string &)> &use) {
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    // Files that were joined may have one on any line.
    if (line.starts_with(BYTE_ORDER_MARK)) line.remove_prefix(BYTE_ORDER_MARK.size());
    if (line.find_first_not_of(SPACES) != line.npos) use(line, fmt::format("{}: line {}", path, number));
  }
}

bool is_jsonl(const std::string &path, std::string_view text) {
  const std::string extension = data::lower_case(std::filesystem::path(path).extension().string());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  text.remove_prefix(std::min(text.find_first_not_of(SPACES), text.size()));
  return text.starts_with('{') && nlohmann::json::accept(text.substr(0, text.find('\n')));
}

Json parse_record(std::string_view line, const std::string &place) {
  PRIMITIV_REQUIRE(line.size() <= MOST_LINE_BYTES, "{} is longer than the limit of {} MiB", place,
                   MOST_LINE_BYTES >> 20);
  const std::size_t first = line.find_first_not_of(SPACES);
  PRIMITIV_REQUIRE(
      first != line.npos && line[first] == '{', "{}: each line must be one JSON object{}", place,
      first != line.npos && line[first] == '[' ? "; jq -c '.[]' turns a list of them into such lines" : "");
  return Json::parse(line, place);
}

TrainingRecord parse_training_record(std::string_view line, const std::string &place) {
  const Json json = parse_record(line, place);
  TrainingRecord record;
  TemplateFields fields(line, place);
  if (!json["messages"].is_null()) {
    add_messages(json, "messages", fields, record.messages);
  } else if (json["prompt"].is_list()) {
    add_messages(json, "prompt", fields, record.messages);
    record.prompt_messages = record.messages.size();
    add_messages(json, "completion", fields, record.messages);
  } else if (!json["prompt"].is_null() || !json["completion"].is_null()) {
    return {{}, 0, "", json["prompt"].text(), json["completion"].text()};
  } else if (!json["text"].is_null()) {
    return {{}, 0, "", "", json["text"].text()};
  } else {
    std::vector<std::string> keys = json.keys();
    keys.resize(std::min<std::size_t>(keys.size(), 10));
    json.fail(
        fmt::format("must have messages, a prompt and a completion, or a text, but has {{{}}}", fmt::join(keys, ", ")));
  }
  const auto is_answer = [](const text::Message &message) { return message.role == "assistant"; };
  if (std::none_of(record.messages.begin() + record.prompt_messages, record.messages.end(), is_answer))
    json.fail("has no message with the role \"assistant\" to learn from");
  if (json["tools"].items().size() + json["chat_template_kwargs"].keys().size() > 0)
    record.variables = fields.variables();
  return record;
}

}  // namespace primitiv::models
