// The third stage of a tokenizer, which turns each word into tokens of the vocabulary.
#pragma once

#include <functional>

#include "primitiv/text/pipeline/vocabulary.h"

namespace primitiv::text {

/// Appends the ids of a word.
using WordModel = std::function<void(std::string_view word, Ids &ids)>;

/// Each takes the entry "model" of tokenizer.json, and its vocabulary, which must outlive the result.
WordModel read_model(const Value &settings, const Vocabulary &vocabulary);
WordModel read_bpe(const Value &settings, const Vocabulary &vocabulary);
WordModel read_unigram(const Value &settings, const Vocabulary &vocabulary);
WordModel read_wordpiece(const Value &settings, const Vocabulary &vocabulary);

}  // namespace primitiv::text
