// The macro that marks what the models library exports, as primitiv/base/api.h describes.
#pragma once

#include "primitiv/base/api.h"

#ifdef primitiv_models_EXPORTS
#define PRIMITIV_MODELS_API PRIMITIV_EXPORT
#else
#define PRIMITIV_MODELS_API PRIMITIV_IMPORT
#endif
