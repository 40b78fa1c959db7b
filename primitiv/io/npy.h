// The .npy format, for a reader that has its own source of bytes. Errors give only the cause.
#pragma once

#include "primitiv/io/input_file.h"

namespace primitiv::io {

Array parse_npy(InputFile &file);

}  // namespace primitiv::io
