// A model's folder: the input is its index, and after a zero byte its one shard.
#include "primitiv/io/model_folder.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::string index = write_file(scratch("model.safetensors.index.json"), take(input, input.find('\0')));
  take_byte(input);
  write_file(scratch("shard"), input);
  std::optional<io::StateDict> state;
  if (!succeeds([&] { state.emplace(index); })) return;
  for (const auto &[key, declared] : state->declared().arrays) check_array(state->take(key));
}
