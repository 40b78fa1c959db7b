// MobileNetV2 (Sandler et al., 2018), without its dropout.
#pragma once

#include <primitiv/primitiv.h>

namespace bench {

/// Images {side, side, 3} give {classes}. The stem has `width` channels, 32 in the published model.
primitiv::nn::Sequential make_mobilenet(std::uint32_t width, std::uint32_t classes);

}  // namespace bench
