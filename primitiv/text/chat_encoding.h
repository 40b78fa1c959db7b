// Finding the tokens of a conversation that the assistant has written.
#pragma once

#include "primitiv/text/pipeline/pipeline.h"

namespace primitiv::text {

/// Does the work of `Tokenizer::encode_chat`.
ChatEncoding encode_chat(const Pipeline &pipeline, const ChatTemplate &chat_template,
                         const std::vector<Message> &messages, const ChatOptions &options);

}  // namespace primitiv::text
