// Concatenates kernels, with macros around each that keep its names apart from those of the others.
#include "primitiv/devices/gpu/codegen/module_source.h"

#include <fmt/format.h>

#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

// Macros that give a suffix to every name that a kernel may declare.
std::string renamings(std::string_view suffix) {
  std::string text;
  for (const char *name : kernel_declarations()) text += fmt::format("#define {0} {0}_{1}\n", name, suffix);
  return text;
}

std::string undefinitions(std::string_view text) {
  constexpr std::string_view DEFINE = "#define ";
  std::string result;
  for (std::size_t at = text.find(DEFINE); at != std::string_view::npos; at = text.find(DEFINE)) {
    text.remove_prefix(at + DEFINE.size());
    result += fmt::format("#undef {}\n", text.substr(0, text.find_first_of(" (\n")));
  }
  return result;
}

}  // namespace

ModuleSource join(const std::string &prelude, std::span<const KernelSource *const> kernels) {
  if (kernels.size() == 1) return {prelude + kernels[0]->text, {kernels[0]->name}};
  ModuleSource module{prelude, {}};
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    // No name may start with another, or Oclgrind adds up their local memory.
    const std::string suffix = fmt::format("{:02}", i);
    const std::string own = renamings(suffix) + kernels[i]->text;
    module.text += own + undefinitions(own);
    module.names.push_back(fmt::format("{}_{}", kernels[i]->name, suffix));
  }
  return module;
}

}  // namespace primitiv::devices::gpu
