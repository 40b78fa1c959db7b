// Reading the texts and conversations that a language model is trained on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "primitiv/models/language_model.h"

namespace primitiv::models {

/// The kind of a file of training data.
enum class TextFormat {
  AUTO,   ///< JSONL if the file is named .jsonl, .ndjson or .json or its first line is a JSON object, and else plain.
  PLAIN,  ///< One long text, which is cut into windows.
  JSONL,  ///< An example on each line, with `messages`, with a `prompt` and a `completion`, or with a `text`.
};

/// How `read_examples` reads a file.
struct ExampleOptions {
  /// The most tokens that the model reads of one example, if its context allows. 0 means 128 for the windows of a plain
  /// text, and 2048 for JSONL.
  std::uint32_t context = 0;
  TextFormat format = TextFormat::AUTO;  ///< The kind of the file.
};

/// The contents of a file of training data.
struct ExampleFile {
  std::vector<Example> examples;  ///< In the order of the file.
  TextFormat format;              ///< PLAIN or JSONL.
  std::size_t cut = 0;            ///< The examples that have lost their ends, since they were too long.
  std::size_t left_out = 0;       ///< The lines that have no token to score, or none within the context.
};

/// A UTF-8 file, without its byte-order mark and with "\n" for each kind of line end. Throws, naming the line, if it is
/// not UTF-8, and if it is larger than 1 GiB.
PRIMITIV_MODELS_API std::string read_text(const std::string &path);

/// Reads and tokenizes a file. Conversations are written by the chat template. Of them and of a prompt with its
/// completion only the answers are scored, and each example of JSONL gets the model's end token. Throws as `read_text`
/// does, with the number of any bad line, and if no example is left.
PRIMITIV_MODELS_API ExampleFile read_examples(const std::string &path, const LanguageModel &model,
                                              const text::Tokenizer &tokenizer, const ExampleOptions &options = {});

}  // namespace primitiv::models
