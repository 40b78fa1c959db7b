// The files of primitiv 0.4, which are only read. The caller adds the file's name to errors.
#pragma once

#include "primitiv/io/checkpoint.h"

namespace primitiv::io {

bool is_msgpack(const InputFile &file);
Checkpoint parse_msgpack(InputFile &file);

}  // namespace primitiv::io
