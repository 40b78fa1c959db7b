// What the stages of a tokenizer have in common. In tokenizer.json each stage is null, one step or a Sequence of steps.
#pragma once

#include <string>
#include <vector>

#include "primitiv/text/common/context.h"
#include "primitiv/text/common/value.h"

namespace primitiv::text {

inline constexpr std::size_t MAX_STEPS = 64;

/// The size to which a stage may let a text grow. Compatibility forms, the largest real case, grow elevenfold.
inline std::size_t max_grown_size(std::size_t size) { return 64 * size + 1024; }

/// The steps in order, with each Sequence replaced by its list under `key`.
inline void collect_steps(const Value &stage, const char *key, List &steps) {
  if (stage.is_absent()) return;
  if (stage["type"].string() != "Sequence") {
    PRIMITIV_REQUIRE(steps.size() < MAX_STEPS, "a stage may have at most {} steps", MAX_STEPS);
    return steps.push_back(stage);
  }
  const Value parts = stage[key];
  for (const Value &part : parts.list()) collect_steps(part, key, steps);
}

/// Calls `read(type, step)` for each step, and adds its type to any error.
template <typename Reader>
void read_steps(const Value &stage, const char *key, const Reader &read) {
  List steps;
  collect_steps(stage, key, steps);
  for (const Value &step : steps) {
    const std::string type = step["type"].string();
    within(type, [&] { read(type, step); });
  }
}

}  // namespace primitiv::text
