// Few templates mark their answers. So the conversation is rendered again up to the start and the end of each answer,
// and those texts are compared with the whole.
#include "primitiv/text/chat_encoding.h"

#include <algorithm>
#include <span>

#include "primitiv/base/require.h"
#include "primitiv/text/common/unicode.h"
#include "primitiv/text/pipeline/pattern.h"

namespace primitiv::text {

namespace {

using Segment = AddedTokens::Segment;

/// The work grows with the square of this.
constexpr std::size_t MAX_MESSAGES = 1000;

std::size_t common_prefix_size(std::string_view a, std::string_view b) {
  std::size_t size = std::ranges::mismatch(a, b).in1 - a.begin();
  while (size < a.size() && is_continuation(a[size])) --size;
  return size;
}

/// A text with its ids, in which places can be turned into positions among the ids.
class TokenizedText {
 public:
  TokenizedText(const Pipeline &pipeline, std::string text)
      : pipeline_(pipeline),
        text_(std::move(text)),
        segments_(pipeline.added_tokens().split(text_, AddedTokens::Pass::RAW)) {
    for (const Segment &segment : segments_) {
      first_ids_.push_back(ids_.size());
      pipeline.tokenize(text_, segment, ids_);
    }
  }

  const std::string &text() const { return text_; }
  const Ids &ids() const { return ids_; }

  /// The number of tokens that lie wholly before the place.
  std::size_t tokens_before(std::size_t place) const {
    const auto segment = segment_at(place);
    if (segment == segments_.end()) return ids_.size();
    const std::size_t first = first_ids_[segment - segments_.begin()];
    if (segment->id != NO_ID || segment->start >= place) return first;
    Ids part;
    pipeline_.tokenize(text_, {segment->start, place, NO_ID}, part);
    return first + (std::ranges::mismatch(part, std::span(ids_).subspan(first)).in1 - part.begin());
  }

  /// The place after the next special token from `place` on, or else `place` itself.
  std::size_t after_special_token(std::size_t place) const {
    const auto is_special = [&](const Segment &segment) { return pipeline_.added_tokens().is_special(segment.id); };
    const auto found = std::find_if(segment_at(place), segments_.end(), is_special);
    return found != segments_.end() ? found->end : place;
  }

 private:
  std::vector<Segment>::const_iterator segment_at(std::size_t place) const {
    return std::ranges::upper_bound(segments_, place, {}, &Segment::end);
  }

  const Pipeline &pipeline_;
  std::string text_;
  std::vector<Segment> segments_;
  std::vector<std::size_t> first_ids_;  ///< By segment.
  Ids ids_;
};

class AnswerFinder {
 public:
  AnswerFinder(const ChatTemplate &chat_template, const std::vector<Message> &messages, const ChatOptions &options,
               const TokenizedText &whole)
      : template_(chat_template), messages_(messages), options_(options), whole_(whole) {}

  /// The bytes of the whole text that belong to the message with this index.
  Span find(std::size_t index) const {
    const std::string &text = whole_.text();
    // Templates expect at least one message.
    const std::string before = index > 0 ? render_first(index, true) : "", after = render_first(index + 1, false);
    const bool has_start = index > 0 && text.starts_with(before), has_end = text.starts_with(after);
    if (has_start && has_end) return {before.size(), after.size()};

    // The template writes its last turn differently, as those do that drop earlier reasoning.
    const Span content = find_content(index);
    const std::size_t start = has_start ? before.size() : content.start;
    if (has_end) return {start, after.size()};
    if (content.start == text.size()) return {0, 0};
    const std::size_t end = whole_.after_special_token(content.end);
    const std::string_view last_spaces = std::string_view(after).substr(strip_end(after, is_whitespace).size());
    return {start, end + common_prefix_size(last_spaces, std::string_view(text).substr(end))};
  }

 private:
  std::string render_first(std::size_t count, bool adds_prompt) const {
    return template_.render({messages_.data(), messages_.data() + count}, {adds_prompt, options_.variables});
  }

  /// What changes in the whole text if the message says something else.
  Span find_content(std::size_t index) const {
    std::vector<Message> changed = messages_;
    changed[index].content = "\U0010fffd";
    const std::string &text = whole_.text(), other = template_.render(changed, options_);
    const std::size_t start = common_prefix_size(text, other);
    const std::size_t end = text.rend() - std::mismatch(text.rbegin(), text.rend(), other.rbegin(), other.rend()).first;
    return {start, std::max(start, end)};
  }

  const ChatTemplate &template_;
  const std::vector<Message> &messages_;
  const ChatOptions &options_;
  const TokenizedText &whole_;
};

}  // namespace

ChatEncoding encode_chat(const Pipeline &pipeline, const ChatTemplate &chat_template,
                         const std::vector<Message> &messages, const ChatOptions &options) {
  PRIMITIV_REQUIRE(messages.size() <= MAX_MESSAGES, "encode_chat: there may be at most {} messages, got {}",
                   MAX_MESSAGES, messages.size());
  const TokenizedText whole(pipeline, chat_template.render(messages, options));
  const AnswerFinder answers(chat_template, messages, options, whole);
  ChatEncoding encoding = {whole.ids(), std::vector<bool>(whole.ids().size())};
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (messages[index].role != "assistant") continue;
    const Span answer = answers.find(index);
    const std::size_t end = whole.tokens_before(answer.end);
    for (std::size_t i = whole.tokens_before(answer.start); i < end; ++i) encoding.is_answer[i] = true;
  }
  return encoding;
}

}  // namespace primitiv::text
