// Launches the passes of the merge sort in kernels/loops/sort.cl.
#include "primitiv/devices/gpu/sort_launch.h"

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

constexpr u32 CHUNK = 8, GROUP_SIZE = 64;

// Mirrors the structure in kernels/loops/sort.cl.
struct Merge {
  u32 numbers_start, result_start;
  plan::Sorting sorting;
  u32 run, pairs, chunks, from_half;
};

}  // namespace

SortLaunch::SortLaunch(Queue &queue, const plan::SortStep &step)
    : sorting_(step.sorting),
      numbers_(step.input.address()),
      result_(step.result.address()),
      group_size_(std::min(queue.hardware.target().group_size, GROUP_SIZE)) {
  const std::string macros = fmt::format("#define GROUP_SIZE {}\n#define CHUNK {}u\n", group_size_, CHUNK);
  kernel_ = queue.compiler.kernel(macros, [&] {
    return KernelSource{"merge_runs", macros + std::string(kernel_file("loops/sort.cl"))};
  });
  PRIMITIV_REQUIRE(kernel_->failure.empty(), "{}", kernel_->failure);
}

u32 SortLaunch::enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> /*arguments*/) const {
  const plan::Region numbers = slots[numbers_.slot], result = slots[result_.slot];
  // Two halves of 64-bit entries, which the passes read and write in turn.
  void *halves = queue.workspace(std::size_t{4} * sorting_.length * sorting_.rows).buffer();
  Merge merge{numbers.offset + numbers_.offset, result.offset + result_.offset, sorting_, 1, 0, 0, 0};
  u32 passes = 0;
  for (; merge.run < sorting_.length; merge.run *= 2, merge.from_half = ++passes % 2) {
    merge.pairs = (sorting_.length - 1) / merge.run / 2 + 1;
    merge.chunks = divide_up(std::min(2 * merge.run, sorting_.kept), CHUNK);
    Arguments list;
    list.add(Memory::of(numbers).buffer());
    list.add(Memory::of(result).buffer());
    list.add(halves);
    list.add(merge);
    const std::size_t items = std::size_t{merge.chunks} * merge.pairs * sorting_.rows;
    queue.launch({kernel_, std::move(list), divide_up(items, group_size_), group_size_});
  }
  return passes;
}

}  // namespace primitiv::devices::gpu
