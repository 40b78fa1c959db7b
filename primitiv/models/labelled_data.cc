#include "primitiv/models/labelled_data.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "primitiv/data/lower_case.h"
#include "primitiv/io/input_file.h"
#include "primitiv/models/records.h"

namespace primitiv::models {
namespace {

using Names = std::vector<std::string>;
using u32 = std::uint32_t;

constexpr std::size_t MOST_CLASSES = 100000;
constexpr u32 HELD_OUT_PERIOD = 5;

std::string trimmed(const std::string &text) {
  constexpr const char *SPACES = " \t\r\n";
  const std::size_t first = text.find_first_not_of(SPACES);
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(SPACES) + 1 - first);
}

/// The first of the `usual` names if it is among those `present`, or else the only one of the others that is.
std::string find_column(const Names &present, const Names &usual, const std::string &path) {
  Names found;
  for (const std::string &name : present) {
    const std::string plain = data::lower_case(trimmed(name));
    if (plain == usual[0]) return name;
    if (std::ranges::count(usual, plain) > 0) found.push_back(name);
  }
  PRIMITIV_REQUIRE(
      found.size() == 1, "{}: it is not clear which of {{{}}} holds the {}; name that column", path,
      fmt::to_string(fmt::join(present.begin(), present.begin() + std::min<std::size_t>(present.size(), 20), ", ")),
      usual[0]);
  return found[0];
}

/// The columns with the names that are missing filled in.
TextColumns settled(TextColumns columns, const Names &present, bool has_labels, const std::string &path) {
  if (columns.text.empty()) {
    const Names usual = {"text", "sentence", "content", "review", "comment", "message", "tweet", "body", "utterance"};
    columns.text = present.size() == 1 && !has_labels ? present[0] : find_column(present, usual, path);
  }
  if (columns.label.empty() && has_labels) {
    const Names usual = {"label", "labels", "class", "category", "sentiment", "target", "intent", "topic"};
    columns.label = find_column(present, usual, path);
  }
  return columns;
}

struct Rows {
  Names texts, labels;
};

Rows read_jsonl(const std::string &path, const std::string &text, TextColumns columns, bool has_labels) {
  Rows rows;
  for_each_line(text, path, [&](std::string_view line, const std::string &place) {
    const Json record = parse_record(line, place);
    if (rows.texts.empty()) columns = settled(columns, record.keys(), has_labels, place);
    rows.texts.push_back(record[columns.text].text());
    if (!has_labels) return;
    const Json label = record[columns.label];
    const bool is_flag = label == true || label == false;
    rows.labels.push_back(is_flag             ? label.dump()
                          : label.is_number() ? std::to_string(label.integer(INT32_MIN, INT32_MAX))
                                              : trimmed(label.text()));
    if (rows.labels.back().empty()) label.fail("must not be empty");
  });
  return rows;
}

Rows read_table(const std::string &path, TextColumns columns, bool has_labels) {
  columns.csv.skip_empty_rows = true;
  // A text may well be "Total" or "Average".
  if (!columns.csv.footer_rows) columns.csv.footer_rows = 0;
  const data::Table table = data::read_csv(path, columns.csv);
  columns = settled(columns, table.names(), has_labels, path);
  Rows rows = {table.text(columns.text), has_labels ? table.text(columns.label) : Names()};
  for (std::size_t i = 0; i < rows.labels.size(); ++i) {
    rows.labels[i] = trimmed(rows.labels[i]);
    PRIMITIV_REQUIRE(!rows.labels[i].empty(), "{}: row {} of the data has no label in the column \"{}\"", path, i + 1,
                     columns.label);
  }
  return rows;
}

Rows read_rows(const std::string &path, const TextColumns &columns, bool has_labels) {
  const std::string extension = data::lower_case(std::filesystem::path(path).extension().string());
  Rows rows;
  const bool is_named_as_table = extension == ".csv" || extension == ".tsv";
  const std::string text = is_named_as_table ? std::string() : read_text_file(path);
  if (!is_named_as_table && is_jsonl(path, text)) {
    rows = read_jsonl(path, text, columns, has_labels);
  } else if (!is_named_as_table && !has_labels && columns.text.empty()) {
    for_each_line(text, path, [&](std::string_view line, const std::string &) { rows.texts.emplace_back(line); });
  } else {
    rows = read_table(path, columns, has_labels);
  }
  PRIMITIV_REQUIRE(!rows.texts.empty(), "{} holds no text", path);
  return rows;
}

std::optional<long> whole_number(const std::string &text) {
  long number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Splits a data set whose samples are the member `items`.
template <typename Samples>
Samples split_off(Samples &samples, Names Samples::*items) {
  std::vector<u32> sizes(samples.classes.size()), seen = sizes;
  PRIMITIV_REQUIRE(samples.labels.size() == (samples.*items).size(), "hold_out: {} samples need as many labels, got {}",
                   (samples.*items).size(), samples.labels.size());
  for (const u32 label : samples.labels) {
    PRIMITIV_REQUIRE(label < sizes.size(), "hold_out: labels must be below {}, got {}", sizes.size(), label);
    ++sizes[label];
  }
  Samples kept = {{}, {}, samples.classes}, held_out = kept;
  for (std::size_t i = 0; i < samples.labels.size(); ++i) {
    const u32 label = samples.labels[i];
    Samples &part = seen[label]++ % HELD_OUT_PERIOD == 0 && sizes[label] > 1 ? held_out : kept;
    (part.*items).push_back((samples.*items)[i]);
    part.labels.push_back(label);
  }
  PRIMITIV_REQUIRE(!held_out.labels.empty(), "hold_out: there are too few samples to hold any out: no class has two");
  samples = std::move(kept);
  return held_out;
}

}  // namespace

LabelledTexts read_labelled_texts(const std::string &path, const TextColumns &columns) {
  Rows rows = read_rows(path, columns, true);
  const std::set<std::string> distinct(rows.labels.begin(), rows.labels.end());
  PRIMITIV_REQUIRE(distinct.size() <= MOST_CLASSES, "{} has {} different labels, and the limit is {}", path,
                   distinct.size(), MOST_CLASSES);
  LabelledTexts result = {std::move(rows.texts), {}, {distinct.begin(), distinct.end()}};
  if (std::ranges::all_of(distinct, [](const std::string &name) { return whole_number(name).has_value(); }))
    std::ranges::stable_sort(result.classes, {}, [](const std::string &name) { return *whole_number(name); });
  std::map<std::string, u32> indices;
  for (const std::string &name : result.classes) indices.emplace(name, indices.size());
  for (const std::string &label : rows.labels) result.labels.push_back(indices.at(label));
  return result;
}

Names read_texts(const std::string &path, const TextColumns &columns) { return read_rows(path, columns, false).texts; }

LabelledTexts hold_out(LabelledTexts &samples) { return split_off(samples, &LabelledTexts::texts); }
data::ImageFiles hold_out(data::ImageFiles &samples) { return split_off(samples, &data::ImageFiles::paths); }

}  // namespace primitiv::models
