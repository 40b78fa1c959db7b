// Safetensors files with the metadata that primitiv adds. Errors give only the cause.
#pragma once

#include "primitiv/io/input_file.h"

namespace primitiv::io {

struct Safetensors {
  std::map<std::string, Array> arrays;
  /// What was saved, as words between spaces; empty for plain arrays and for the files of other programs.
  std::string contents;
  std::map<std::string, std::string> unknown = {};  ///< The dtypes of the entries that were passed over, by key.
};

/// What to do with an entry of an unknown type.
enum class Unknown { REFUSE, PASS_OVER };

bool is_safetensors(const InputFile &file);
/// Verifies the format version and the checksum, if primitiv wrote the file.
Safetensors parse_safetensors(InputFile &file, Unknown unknown = Unknown::REFUSE);
/// For a reader that may need only some entries. Unlike the others here, its errors name the file.
Safetensors read_known_arrays(const std::string &path);
void store_safetensors(const std::string &path, const std::map<std::string, Array> &arrays,
                       const std::string &contents);

/// Whether a name can stand in the header, as UTF-8 can.
bool is_json_text(const std::string &text);

}  // namespace primitiv::io
