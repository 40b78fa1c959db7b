// Collects a kernel's form, and caches the text of each form for the whole process.
#include "primitiv/devices/gpu/codegen/source_builder.h"

#include <fmt/format.h>

#include <mutex>
#include <unordered_map>

namespace primitiv::devices::gpu {
namespace {

constexpr std::size_t KEPT_TEXTS = 1024;

struct Texts {
  struct Written {
    std::string text;
    std::vector<Cell> cells;
  };
  std::mutex mutex;
  std::unordered_map<plan::Key, Written, plan::KeyHash> by_form;
};

// Never destroyed, since the destructor of a global may still run a plan.
Texts &texts() {
  static auto &only = *new Texts;
  return only;
}

}  // namespace

std::string Number::text() const { return is_argument ? fmt::format("ARG({})", value) : fmt::format("{}u", value); }

SourceBuilder::SourceBuilder(const Target &target, u32 skeleton) : dialect_(target.dialect) {
  note(std::array<u32, 5>{skeleton, static_cast<u32>(dialect_), target.group_size, target.serial, target.has_ampere});
}

Number SourceBuilder::scalar(const ScalarArgument &scalar) {
  form_.push_back(1);
  source.scalars.push_back(scalar);
  return {static_cast<u32>(source.scalars.size() - 1), true};
}

Number SourceBuilder::literal(u32 value) {
  form_.append(std::array{0U, value});
  return {value, false};
}

u32 SourceBuilder::buffer(u32 slot, plan::Type type) {
  source.buffers.push_back(slot);
  source.cells.push_back(is_narrow(type) ? Cell::WORD : Cell::FLOAT);
  return static_cast<u32>(source.buffers.size() - 1);
}

void SourceBuilder::note(std::span<const u32> facts) {
  form_.push_back(2 + static_cast<u32>(facts.size()));
  form_.append(facts);
}

std::string SourceBuilder::declarations() const {
  if (dialect_ == Dialect::GLSL) return "";
  std::string parameters, arguments, sharing;
  for (std::size_t i = 0; i < source.buffers.size(); ++i) {
    parameters += fmt::format("{}__global float *b{}", i > 0 ? ", " : "", i);
    arguments += fmt::format("{}b{}", i > 0 ? ", " : "", i);
    if (i > 0) sharing += fmt::format("b{0} = b{0} ? b{0} : b{1}; ", i, i - 1);
  }
  return fmt::format(
      "#define BUFFER_PARAMETERS {}\n#define BUFFER_ARGUMENTS {}\n#define SHARE_BUFFERS {}\n#define ARG_COUNT {}u\n"
      "typedef struct {{ uint at[ARG_COUNT]; }} Args;\n",
      parameters, arguments, sharing, source.scalars.size());
}

LoopSource SourceBuilder::finish(const std::function<std::string()> &write) {
  auto &[mutex, by_form] = texts();
  const std::lock_guard lock(mutex);
  auto known = by_form.find(form_);
  if (known == by_form.end()) {
    if (by_form.size() >= KEPT_TEXTS) by_form.clear();
    std::string text = declarations() + write();
    known = by_form.emplace(form_, Texts::Written{std::move(text), source.cells}).first;
  }
  source.text = known->second.text;
  source.cells = known->second.cells;
  return std::move(source);
}

}  // namespace primitiv::devices::gpu
