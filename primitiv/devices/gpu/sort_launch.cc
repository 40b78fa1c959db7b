// Launches the passes of the merge sort in kernels/loops/sort.cl.
#include "primitiv/devices/gpu/sort_launch.h"

#include <bit>

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"

namespace primitiv::devices::gpu {
namespace {

constexpr u32 CHUNK = 8, GROUP_SIZE = 256;

// Mirrors the structure in kernels/loops/sort.cl.
struct Merge {
  u32 numbers_start, result_start;
  plan::Sorting sorting;
  u32 run, runs, chunks, from_half;
};

std::shared_ptr<Kernel> request_kernel(Queue &queue, u32 group_size, bool sorts_tiles) {
  const std::string macros = fmt::format("#define GROUP_SIZE {}\n#define CHUNK {}u\n#define SORTS_TILES {:d}\n",
                                         group_size, CHUNK, sorts_tiles);
  std::shared_ptr<Kernel> kernel = queue.compiler.kernel(macros, [&] {
    return KernelSource{sorts_tiles ? "sort_tiles" : "merge_runs", macros + std::string(kernel_file("loops/sort.cl"))};
  });
  PRIMITIV_REQUIRE(kernel->failure.empty(), "{}", kernel->failure);
  return kernel;
}

}  // namespace

SortLaunch::SortLaunch(Queue &queue, const plan::SortStep &step)
    : sorting_(step.sorting),
      numbers_(step.input.address()),
      result_(step.result.address()),
      group_size_(std::bit_floor(std::min(queue.hardware.target().group_size, GROUP_SIZE))),
      sort_tiles_(request_kernel(queue, group_size_, true)) {
  if (sorting_.length > group_size_ * CHUNK) merge_runs_ = request_kernel(queue, group_size_, false);
}

u32 SortLaunch::enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> /*arguments*/) const {
  const plan::Region numbers = slots[numbers_.slot], result = slots[result_.slot];
  // Two halves of 64-bit entries.
  void *halves =
      queue.workspace(merge_runs_ != nullptr ? std::size_t{4} * sorting_.length * sorting_.rows : 4).buffer();
  const u32 tile = group_size_ * CHUNK, run = std::bit_ceil(std::clamp(sorting_.length, CHUNK, tile));
  Merge merge{numbers.offset + numbers_.offset,
              result.offset + result_.offset,
              sorting_,
              run,
              divide_up(sorting_.length, run),
              0,
              0};
  const auto launch = [&](const std::shared_ptr<Kernel> &kernel, std::size_t chunks_per_run) {
    Arguments list;
    list.add(Memory::of(numbers).buffer());
    list.add(Memory::of(result).buffer());
    list.add(halves);
    list.add(merge);
    const std::size_t items = chunks_per_run * merge.runs * sorting_.rows;
    queue.launch({kernel, std::move(list), divide_up(items, group_size_), group_size_});
  };
  launch(sort_tiles_, run / CHUNK);
  u32 merges = 0;
  for (; merge.runs > 1; merge.run *= 2, merge.from_half = ++merges % 2) {
    merge.runs = divide_up(merge.runs, 2U);
    merge.chunks = divide_up(std::min(2 * merge.run, sorting_.kept), CHUNK);
    launch(merge_runs_, merge.chunks);
  }
  return 1 + merges;
}

}  // namespace primitiv::devices::gpu
