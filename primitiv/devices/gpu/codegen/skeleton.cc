// Chooses the width of a loop's accesses, and puts statements into a skeleton.
#include "primitiv/devices/gpu/codegen/skeleton.h"

#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

/// An atomic addition costs in proportion to the memory sectors that a warp touches, so neighbouring work-items add
/// neighbouring floats or vectors. A 16-bit source is then read only 8 bytes at a time, but it is just a fifth of the
/// traffic.
constexpr u32 WIDEST_ADDITION = 4;

}  // namespace

u32 widest_span(const plan::Loop &loop, const Target &target, u32 length, u32 most) {
  if (target.serial || length % 4 != 0 || (loop.scatters() && !scatters_vectors(loop))) return 1;
  if (loop.scatters() && loop.stores[0].op != plan::Op::COPY) {
    if (!target.adds_vectors || loop.stores[0].op != plan::Op::ADD) return 1;
    most = std::min(most, WIDEST_ADDITION);
  }
  return loop.has_narrow_access() && length % 8 == 0 ? most : 4;
}

std::string splice(const char *skeleton, const std::string &body) {
  constexpr std::string_view MARK = "/* BODY */";
  std::string text(kernel_file(skeleton));
  return text.replace(text.find(MARK), MARK.size(), body);
}

}  // namespace primitiv::devices::gpu
