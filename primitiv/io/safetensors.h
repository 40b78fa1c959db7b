// Safetensors files with the metadata that primitiv adds. The caller adds the file's name to errors.
#pragma once

#include "primitiv/io/input_file.h"
#include "primitiv/io/output_file.h"

namespace primitiv::io {

/// What a file says of one array besides its type and shape.
struct ArrayNotes {
  bool operator==(const ArrayNotes &) const = default;

  std::optional<float> lora_alpha = {};  ///< The alpha of the adapter whose `lora_B` it is.
  std::string layout = {};               ///< Its layout for PyTorch, where nothing else could tell a reader.
};
using Notes = std::map<std::string, ArrayNotes>;

struct Safetensors {
  std::map<std::string, Array> arrays;
  /// What was saved, as words between spaces; empty for plain arrays and for the files of other programs.
  std::string contents;
  std::map<std::string, std::string> unknown = {};  ///< The dtypes of the entries that were passed over, by key.
  Notes notes = {};                                 ///< By key.
  bool is_for_pytorch = false;                      ///< Its metadata gives the format as "pt".
};

/// What to do with an entry of an unknown type.
enum class Unknown { REFUSE, PASS_OVER };

/// A file whose arrays are read one at a time. Constructing one checks all that `parse_safetensors` does.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(InputFile file);

  /// Only the types and shapes of its arrays are to be used. Entries of unknown types are passed over.
  const Safetensors &declared() const { return declared_; }
  /// Gives each array once.
  Array take(const std::string &key);
  /// Gives an array that has not been taken, as often as it is asked for.
  Array read(const std::string &key);

 private:
  InputFile file_;
  Safetensors declared_;
  std::map<std::string, std::size_t> starts_;  ///< Empty for a pipe, which is read whole.
};

bool is_safetensors(const InputFile &file);
/// Verifies the format version and the checksum, if primitiv wrote the file.
Safetensors parse_safetensors(InputFile &file, Unknown unknown = Unknown::REFUSE);
/// For a reader that may need only some entries. Unlike the others here, its errors name the file.
Safetensors read_known_arrays(const std::string &path);
void store_safetensors(const std::string &path, const std::map<std::string, Array> &arrays, const std::string &contents,
                       const Notes &notes = {});
/// Writes a file as PyTorch does, with no checksum. `declared` has the types and shapes, and `fetch` is asked for one
/// array's bytes at a time.
void stream_safetensors(const std::string &path, const std::map<std::string, Array> &declared, const Notes &notes,
                        Link link, const std::function<Bytes(const std::string &key)> &fetch);

/// Whether a name can stand in the header, as UTF-8 can.
bool is_json_text(const std::string &text);

}  // namespace primitiv::io
