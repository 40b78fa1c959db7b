// The data of a classifier: reading texts with their labels, and holding some samples out.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "primitiv/data/csv.h"
#include "primitiv/data/image.h"
#include "primitiv/models/api.h"

namespace primitiv::models {

/// Texts with a class for each.
struct LabelledTexts {
  std::vector<std::string> texts;     ///< UTF-8.
  std::vector<std::uint32_t> labels;  ///< For each text, an index into `classes`.
  std::vector<std::string> classes;   ///< The name of each class.
};

/// Where a file has its texts and labels.
struct TextColumns {
  /// The column or key of the texts. By default it is "text", or else the only one with a name such as "sentence".
  std::string text = {};
  /// That of the labels. By default it is "label", or else the only one with a name such as "class".
  std::string label = {};
  data::CsvOptions csv = {};  ///< Passed to `data::read_csv`.
};

/// Reads a CSV, TSV or JSONL file. A label is a string, a whole number or a truth value, and spaces around it do not
/// count. The classes are sorted, by value if all are numbers. Throws as `data::read_csv` does, if it is not clear
/// which column is meant, and with its place if a label is missing.
PRIMITIV_MODELS_API LabelledTexts read_labelled_texts(const std::string &path, const TextColumns &columns = {});
/// The texts alone, of such a file or of a .txt file with a text on each line that is not blank.
PRIMITIV_MODELS_API std::vector<std::string> read_texts(const std::string &path, const TextColumns &columns = {});

/// Moves the first sample of each class and every fifth after it into the result, except from a class of one. Throws,
/// changing nothing, if that would move none, or unless each sample has a label below the number of classes.
PRIMITIV_MODELS_API LabelledTexts hold_out(LabelledTexts &samples);
PRIMITIV_MODELS_API data::ImageFiles hold_out(data::ImageFiles &samples);

}  // namespace primitiv::models
