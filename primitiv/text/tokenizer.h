// Turning text into the ids that a published model reads, and ids into text.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "primitiv/text/chat_template.h"

namespace primitiv::text {

/// The ids of tokens.
using Ids = std::vector<std::uint32_t>;

/// An end of a sequence.
enum class Side {
  RIGHT,  ///< Its end.
  LEFT,   ///< Its start.
};

/// How one text, or one pair of texts, is encoded.
struct EncodeOptions {
  /// Whether to add the tokens that the model expects around a text, such as [CLS] and [SEP].
  bool add_special_tokens = true;
  /// The most ids, special tokens included, or 0 for no limit. Of a pair, the longer text is cut first.
  std::uint32_t max_length = 0;
  /// The end at which a text that is too long loses tokens.
  Side truncation_side = Side::RIGHT;
};

/// How a batch is encoded. The first three are as in EncodeOptions.
struct BatchOptions {
  bool add_special_tokens = true;        ///< Whether each row gets tokens such as [CLS] and [SEP].
  std::uint32_t max_length = 0;          ///< The most ids of a row before padding, or 0 for no limit.
  Side truncation_side = Side::RIGHT;    ///< The end at which a long text loses tokens.
  Side padding_side = Side::RIGHT;       ///< The end at which a short row is padded.
  std::uint32_t min_length = 0;          ///< Rows are padded to the longest, and at least to this.
  std::uint32_t pad_to_multiple_of = 1;  ///< Rounds the length up, so that a model sees few shapes.
};

/// A pair of texts as one sequence.
struct Encoding {
  Ids ids;       ///< The tokens.
  Ids type_ids;  ///< For each token, its segment: in BERT, 0 for the first text and 1 for the second.
};

/// Rows of equal length. Each array holds one row after another, as `nn::Embedding::lookup(ids, length)` takes them.
struct Batch {
  std::uint32_t length = 0;  ///< The number of ids in a row.
  Ids ids;                   ///< Padded with `pad_id()`, or else `eos_id()`, or else 0.
  Ids type_ids;              ///< As in Encoding, and 0 for padding.
  std::vector<float> mask;   ///< 1 for a token, and 0 for padding.
  Ids lengths;               ///< The number of tokens in each row, without padding.
};

/// A conversation as one sequence.
struct ChatEncoding {
  Ids ids;  ///< The tokens of the rendered text.
  /// For each token, whether it is part of an assistant's turn: all that follows the generation prompt, up to the end
  /// of what the template writes for that turn.
  std::vector<bool> is_answer;
};

/// The tokenizer of a tokenizer.json: BPE, WordPiece, Unigram or WordLevel. It gives the ids and texts that Hugging
/// Face's `tokenizers` gives. Threads may share one, and a copy is cheap.
class PRIMITIV_TEXT_API Tokenizer {
 public:
  /// `path` is a model's folder or its tokenizer.json. Special tokens and the chat template come from the files beside
  /// that. The padding and truncation that the file may store are not applied, as in transformers. Throws, naming the
  /// file and the part, if one is damaged or not supported.
  explicit Tokenizer(const std::string &path);

  /// The ids of a text. A special token that is written out in it is recognised. Throws if the text is not UTF-8, or
  /// if `max_length` leaves no room for the special tokens.
  Ids encode(std::string_view text, const EncodeOptions &options = {}) const;
  /// Two texts as one sequence, such as a question and a passage. Throws as `encode` does.
  Encoding encode_pair(std::string_view first, std::string_view second, const EncodeOptions &options = {}) const;
  /// A row for each text. Throws as `encode` does, naming the row.
  Batch encode_batch(const std::vector<std::string> &texts, const BatchOptions &options = {}) const;
  /// A row for each pair. Also throws unless the lists are equally long.
  Batch encode_pairs(const std::vector<std::string> &firsts, const std::vector<std::string> &seconds,
                     const BatchOptions &options = {}) const;
  /// The ids of the conversation that `chat_template()` renders, with no further special tokens, and which of them are
  /// answers. Throws as `chat_template()` and `ChatTemplate::render` do.
  ChatEncoding encode_chat(const std::vector<Message> &messages, const ChatOptions &options = {}) const;

  /// The text of the ids, as UTF-8, in which U+FFFD stands for bytes that form no character. An id without a token is
  /// skipped, since a model may have more rows than its vocabulary has tokens.
  std::string decode(const Ids &ids, bool skip_special_tokens = true) const;

  /// One more than the largest id.
  std::uint32_t size() const;
  /// The id of a token as the vocabulary spells it, if it has one.
  std::optional<std::uint32_t> id_of(std::string_view token) const;
  /// The token as the vocabulary spells it, if the id has one.
  std::optional<std::string> token_of(std::uint32_t id) const;
  /// Whether the id is that of a special token, which `decode` can skip.
  bool is_special(std::uint32_t id) const;
  /// The token that begins a text, if the files name one.
  std::optional<std::uint32_t> bos_id() const;
  /// The token that ends a text, if the files name one.
  std::optional<std::uint32_t> eos_id() const;
  /// The token for padding, if the files name one.
  std::optional<std::uint32_t> pad_id() const;
  /// The most tokens that the model takes, if tokenizer_config.json gives a real limit.
  std::optional<std::uint32_t> model_max_length() const;

  /// Whether the files hold a chat template.
  bool has_chat_template() const;
  /// The model's template, which knows its special tokens. Throws if there is none, or as ChatTemplate's constructor.
  ChatTemplate chat_template() const;

  /// Writes the tokenizer's files into the folder, which is made if need be, as they were when they were read. Each is
  /// written atomically, and other files stay. Throws if one cannot be written.
  void save(const std::string &folder) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace primitiv::text
