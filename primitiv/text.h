// The whole interface of the text library: tokenizers and chat templates. Link primitiv::text, or -lprimitiv-text
// -lprimitiv.
#pragma once

#include "primitiv/text/chat_template.h"
#include "primitiv/text/decode_stream.h"
#include "primitiv/text/tokenizer.h"
