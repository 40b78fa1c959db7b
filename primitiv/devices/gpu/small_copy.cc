// Launches kernels/loops/small_copy.cl to move a few words to or from the host.
#include "primitiv/devices/gpu/small_copy.h"

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

// A launch pays for the room that its arguments take, and may have 4,096 bytes.
constexpr std::size_t FEW_WORDS = 256, MAX_WORDS = 1000;
constexpr u32 GROUP_SIZE = 128;

Launch copy(Compiler &compiler, void *to, const void *from, std::size_t count, std::span<const u32> words) {
  const std::size_t room = words.size() <= FEW_WORDS ? FEW_WORDS : MAX_WORDS;
  const auto source = [&] {
    return KernelSource{"copy_words", fmt::format("#define ARG_COUNT {}\n#define GROUP_SIZE {}\n{}", room, GROUP_SIZE,
                                                  kernel_file("loops/small_copy.cl"))};
  };
  const std::shared_ptr<Kernel> kernel = compiler.with_built_kernels([&] {
    std::shared_ptr<Kernel> found = compiler.kernel(room == FEW_WORDS ? "copy few" : "copy many", source);
    PRIMITIV_REQUIRE(found->failure.empty(), "{}", found->failure);
    return found;
  });
  Arguments list;
  list.add(to);
  list.add(from);
  list.add(static_cast<u32>(count));
  std::ranges::copy(std::as_bytes(words), list.append(room * sizeof(u32)));
  return {kernel, std::move(list), divide_up(count, GROUP_SIZE), GROUP_SIZE};
}

}  // namespace

bool copies_by_kernel(const Hardware &hardware, std::size_t words) {
  return hardware.replays && words > 0 && words <= MAX_WORDS;
}

Launch copy_from_host(Compiler &compiler, void *to, std::span<const u32> words) {
  return copy(compiler, to, nullptr, words.size(), words);
}

Launch copy_to_host(Compiler &compiler, void *pinned, Location from, std::size_t words) {
  return copy(compiler, pinned, static_cast<const std::byte *>(from.buffer) + from.byte, words, {});
}

}  // namespace primitiv::devices::gpu
