#include "primitiv/plan/memory.h"

namespace primitiv::plan {
namespace {

constexpr std::size_t SMALL_CHUNK = 1 << 23;
constexpr std::size_t MOST_IDLE_BUFFERS = 1024;
constexpr std::size_t IDLE_ALLOWANCE = 1 << 22;

}  // namespace

Pool::Block::Block(std::shared_ptr<Pool> from, Chunks::iterator part_of, std::size_t offset, std::size_t floats)
    : pool(std::move(from)), chunk(part_of), region{chunk->buffer.get(), static_cast<u32>(offset)}, size(floats) {
  pool->usage_.in_use += size;
  pool->usage_.peak = std::max(pool->usage_.peak, pool->usage_.in_use);
}

std::shared_ptr<Block> Pool::allocate(Backend &backend, std::size_t floats, Use use) {
  const std::lock_guard lock(mutex_);
  floats = Ranges::aligned(floats);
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

bool Pool::add_chunk(Backend &backend, Chunks &list, std::size_t floats, Use use) {
  trim(usage_.peak + IDLE_ALLOWANCE);
  std::unique_ptr<Buffer> buffer = backend.allocate(floats);
  if (buffer == nullptr) {
    trim(0);
    backend.wait();
    buffer = backend.allocate(floats);
    if (buffer == nullptr) return false;
  }
  list.push_back({std::move(buffer), floats, use, std::nullopt});
  if (use == Use::SMALL) list.back().free.emplace(floats);
  return true;
}

std::shared_ptr<Block> Pool::allocate_small(Backend &backend, std::size_t floats) {
  auto chunk = std::ranges::find_if(small_, [&](const Chunk &c) { return c.free->largest() >= floats; });
  if (chunk == small_.end()) {
    if (!add_chunk(backend, small_, SMALL_CHUNK, Use::SMALL)) return nullptr;
    chunk = std::prev(small_.end());
  }
  return std::make_shared<Block>(shared_from_this(), chunk, *chunk->free->take(floats), floats);
}

std::shared_ptr<Block> Pool::allocate_whole(Backend &backend, std::size_t floats, Use use) {
  auto best = idle_.end();
  for (auto chunk = idle_.begin(); chunk != idle_.end(); ++chunk) {
    if (chunk->use != use || chunk->size < floats || (use != Use::SCRATCH && chunk->size > floats + floats / 2))
      continue;
    if (best != idle_.end() && best->size < chunk->size) continue;
    if (use != Use::UPLOAD || !chunk->buffer->is_busy()) best = chunk;
  }
  if (best != idle_.end()) {
    lent_.splice(lent_.end(), idle_, best);
  } else {
    if (use == Use::SCRATCH) idle_.remove_if([](const Chunk &chunk) { return chunk.use == Use::SCRATCH; });
    if (!add_chunk(backend, lent_, floats, use)) return nullptr;
  }
  return std::make_shared<Block>(shared_from_this(), std::prev(lent_.end()), 0, floats);
}

void Pool::trim(std::size_t idle_floats) {
  std::size_t idle = 0;
  for (const Chunk &chunk : idle_) idle += chunk.size;
  while (idle > idle_floats || idle_.size() > MOST_IDLE_BUFFERS) {
    idle -= idle_.front().size;
    idle_.pop_front();
  }
  if (idle_floats == 0) small_.remove_if([](const Chunk &chunk) { return chunk.free->largest() == chunk.size; });
}

void Pool::take_back(const Block &block) {
  const std::lock_guard lock(mutex_);
  usage_.in_use -= block.size;
  if (block.chunk->free) {
    block.chunk->free->give(block.region.offset, block.size);
  } else {
    idle_.splice(idle_.end(), lent_, block.chunk);
  }
}

}  // namespace primitiv::plan
