// The macro that marks what the text library exports, as primitiv/base/api.h describes.
#pragma once

#include "primitiv/base/api.h"

#ifdef primitiv_text_EXPORTS
#define PRIMITIV_TEXT_API PRIMITIV_EXPORT
#else
#define PRIMITIV_TEXT_API PRIMITIV_IMPORT
#endif
