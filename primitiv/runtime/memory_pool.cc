// A caching allocator: lends out device buffers, takes them back, and frees those that stay idle.
#include "primitiv/runtime/memory_pool.h"

#include <algorithm>
#include <bit>

#ifdef __GLIBC__
#include <malloc.h>

#include "primitiv/base/rounding.h"
#endif

namespace primitiv::plan {
namespace {

constexpr std::size_t SMALL_CHUNK = 1 << 23;
constexpr std::size_t MAX_IDLE_BUFFERS = 1024;
constexpr std::size_t IDLE_ALLOWANCE = 1 << 22;
constexpr std::size_t FLOATS_BETWEEN_HEAP_TRIMS = 1 << 22;

/// Rounds up to one of eight sizes between two powers of two, so that a value that grows a little at each step can
/// reuse its last buffer.
std::size_t with_room_to_grow(std::size_t floats) {
  const std::size_t grain = std::max<std::size_t>(std::bit_floor(floats) / 8, 1);
  return std::max(floats, std::min<std::size_t>(round_up(floats, grain), ~u32{0}));
}

}  // namespace

Pool::Block::Block(std::shared_ptr<Pool> from, Chunks::iterator part_of, std::size_t offset, std::size_t floats)
    : pool(std::move(from)), chunk(part_of), region{chunk->buffer.get(), static_cast<u32>(offset)}, size(floats) {
  pool->usage_.in_use += size;
  pool->usage_.peak = std::max(pool->usage_.peak, pool->usage_.in_use);
}

std::shared_ptr<Block> Pool::allocate(Backend &backend, std::size_t floats, Use use) {
  const std::lock_guard lock(mutex_);
  floats = RangeAllocator::aligned(floats);
  if (use == Use::RESULT && floats <= SMALL_BLOCK) {
    if (auto block = allocate_small(backend, floats)) return block;
  }
  return allocate_whole(backend, floats, use);
}

void Pool::release_idle() {
  const std::lock_guard lock(mutex_);
  trim(0);
}

Pool::Usage Pool::usage() {
  const std::lock_guard lock(mutex_);
  return usage_;
}

void Pool::make_room() {
  trim(usage_.peak + IDLE_ALLOWANCE);
#ifdef __GLIBC__
  // The buffers of a driver that computes on the host leave holes in the heap, which larger ones cannot fill.
  if (dropped_floats_ >= FLOATS_BETWEEN_HEAP_TRIMS) {
    malloc_trim(0);
    dropped_floats_ = 0;
  }
#endif
}

bool Pool::add_chunk(Backend &backend, Chunks &list, std::size_t floats, Use use) {
  std::unique_ptr<Buffer> buffer = backend.allocate(floats);
  if (buffer == nullptr) {
    trim(0);
    backend.wait();
    buffer = backend.allocate(floats);
    if (buffer == nullptr) return false;
  }
  Index spare{{{use, floats}, {}}};
  list.push_back({std::move(buffer), floats, use,
                  use == Use::SMALL ? std::optional<RangeAllocator>(floats) : std::nullopt,
                  spare.extract(spare.begin())});
  list.back().entry.mapped() = std::prev(list.end());
  return true;
}

std::shared_ptr<Block> Pool::allocate_small(Backend &backend, std::size_t floats) {
  auto chunk = std::ranges::find_if(small_, [&](const Chunk &c) { return c.ranges->largest() >= floats; });
  if (chunk == small_.end()) {
    make_room();
    if (!add_chunk(backend, small_, SMALL_CHUNK, Use::SMALL)) return nullptr;
    chunk = std::prev(small_.end());
  }
  return std::allocate_shared<Block>(detail::Recycling<Block>(), shared_from_this(), chunk,
                                     *chunk->ranges->allocate(floats), floats);
}

std::shared_ptr<Block> Pool::allocate_whole(Backend &backend, std::size_t floats, Use use) {
  const auto first = idle_index_.lower_bound({use, floats});
  const auto end = idle_index_.upper_bound({use, use == Use::SCRATCH ? SIZE_MAX : floats + floats / 2});
  const bool any_fits = first != end;
  auto best = first;
  if (use == Use::UPLOAD) {
    // Among buffers of one size, the one that has been idle for longest comes first. If that is busy, so are the
    // others.
    while (best != end && best->second->buffer->is_busy()) best = idle_index_.upper_bound(best->first);
  } else if (best != end) {
    best = std::prev(idle_index_.upper_bound(best->first));  // The last used may still be in the cache.
  }
  if (best != end) {
    const Chunks::iterator chunk = best->second;
    chunk->entry = idle_index_.extract(best);
    idle_floats_ -= chunk->size;
    lent_.splice(lent_.end(), idle_, chunk);
  } else {
    // An idle buffer that is slightly too small has probably been outgrown, and so has any smaller scratch buffer.
    const auto outgrown = idle_index_.lower_bound({use, floats - floats / 8});
    const bool is_growing = outgrown != first;
    if (is_growing) drop_idle(outgrown->second);
    for (auto smaller = idle_index_.lower_bound({use, 0}); use == Use::SCRATCH && smaller != first;)
      drop_idle(smaller++->second);
    // If buffers fit but are busy, the steps in flight need one more. Freeing a busy buffer to make room would wait for
    // the device, and would do so again at every step.
    if (!any_fits) make_room();
    const bool has_room = is_growing && add_chunk(backend, lent_, with_room_to_grow(floats), use);
    if (!has_room && !add_chunk(backend, lent_, floats, use)) return nullptr;
  }
  return std::allocate_shared<Block>(detail::Recycling<Block>(), shared_from_this(), std::prev(lent_.end()), 0, floats);
}

void Pool::drop_idle(Chunks::iterator chunk) {
  idle_floats_ -= chunk->size;
  dropped_floats_ += chunk->size;
  idle_index_.erase(chunk->place);
  idle_.erase(chunk);
}

void Pool::trim(std::size_t idle_floats) {
  while (idle_floats_ > idle_floats || idle_.size() > MAX_IDLE_BUFFERS) drop_idle(idle_.begin());
  if (idle_floats == 0) small_.remove_if([](const Chunk &chunk) { return chunk.ranges->largest() == chunk.size; });
}

void Pool::take_back(const Block &block) {
  const std::lock_guard lock(mutex_);
  usage_.in_use -= block.size;
  if (block.chunk->ranges) {
    try {
      block.chunk->ranges->free(block.region.offset, block.size);
    } catch (const std::bad_alloc &) {
      return;  // A destructor calls this and must not throw, so the range stays out of use.
    }
  } else {
    idle_.splice(idle_.end(), lent_, block.chunk);
    idle_floats_ += block.chunk->size;
    block.chunk->place = idle_index_.insert(std::move(block.chunk->entry));
  }
}

}  // namespace primitiv::plan
