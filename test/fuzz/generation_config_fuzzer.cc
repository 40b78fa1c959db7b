// A model's generation_config.json, and with it the reader of all configurations.
#include <cmath>

#include "primitiv/models/generation_options.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  write_file(scratch("generation_config.json"), input);
  succeeds([] {
    const models::GenerationOptions options = models::read_generation_options(scratch(""));
    expect(std::isfinite(options.temperature) && options.temperature >= 0, "the temperature can be used");
    expect(options.top_p > 0 && options.top_p <= 1, "top_p can be used");
    expect(std::isfinite(options.repetition_penalty) && options.repetition_penalty > 0, "the penalty can be used");
  });
}
