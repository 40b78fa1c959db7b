#include "primitiv/plan/memory.h"

namespace primitiv::plan {
namespace {

constexpr std::size_t ALIGNMENT = 32;
constexpr u32 SMALL_BLOCK = 1 << 18;
constexpr u32 SMALL_CHUNK = 1 << 23;
constexpr std::size_t MOST_IDLE_BUFFERS = 1024;
constexpr std::size_t IDLE_ALLOWANCE = 1 << 22;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace

Block::Block(std::shared_ptr<Pool> pool, Region region, std::size_t size, bool whole)
    : region(region), size(size), pool_(std::move(pool)), whole_(whole) {}

Block::~Block() { pool_->take_back(*this); }

std::shared_ptr<Block> Pool::allocate(Backend &backend, std::size_t floats, Use use) {
  const std::lock_guard lock(mutex_);
  floats = round_up(floats, ALIGNMENT);
  if (use == Use::RESULT && floats <= SMALL_BLOCK) {
    if (auto block = allocate_small(backend, static_cast<u32>(floats))) return block;
  }
  return allocate_whole(backend, floats, use);
}

Pool::Usage Pool::usage() {
  const std::lock_guard lock(mutex_);
  return usage_;
}

Pool::Chunk *Pool::add_chunk(Backend &backend, std::size_t floats, Use use) {
  trim(usage_.peak / 2 + IDLE_ALLOWANCE);
  std::unique_ptr<Buffer> buffer = backend.allocate(floats);
  if (buffer == nullptr) {
    trim(0);
    backend.wait();
    buffer = backend.allocate(floats);
    if (buffer == nullptr) return nullptr;
  }
  usage_.held += floats;
  Buffer *key = buffer.get();
  return &(chunks_[key] = {std::move(buffer), floats, use, {}});
}

std::shared_ptr<Block> Pool::allocate_small(Backend &backend, u32 floats) {
  auto best = gaps_.lower_bound({floats, nullptr, 0});
  if (best == gaps_.end()) {
    Chunk *chunk = add_chunk(backend, SMALL_CHUNK, Use::RESULT);
    if (chunk == nullptr) return nullptr;
    add_gap(*chunk, 0, SMALL_CHUNK);
    best = gaps_.lower_bound({floats, nullptr, 0});
  }
  const Gap gap = *best;
  Chunk &chunk = chunks_.at(gap.buffer);
  gaps_.erase(best);
  chunk.gaps.erase(gap.offset);
  if (gap.size > floats) add_gap(chunk, gap.offset + floats, gap.size - floats);
  return lend({gap.buffer, gap.offset}, floats, false);
}

std::shared_ptr<Block> Pool::allocate_whole(Backend &backend, std::size_t floats, Use use) {
  auto best = idle_.end();
  for (auto it = idle_.begin(); it != idle_.end(); ++it) {
    Chunk &chunk = **it;
    if (chunk.use != use || chunk.size < floats || chunk.size > floats + floats / 2) continue;
    if (best != idle_.end() && (*best)->size < chunk.size) continue;
    if (use == Use::RESULT || !chunk.buffer->is_busy()) best = it;
  }
  Chunk *chunk = nullptr;
  if (best != idle_.end()) {
    chunk = *best;
    idle_floats_ -= chunk->size;
    idle_.erase(best);
  } else {
    chunk = add_chunk(backend, floats, use);
    if (chunk == nullptr) return nullptr;
  }
  return lend({chunk->buffer.get(), 0}, chunk->size, true);
}

std::shared_ptr<Block> Pool::lend(Region region, std::size_t size, bool whole) {
  usage_.in_use += size;
  usage_.peak = std::max(usage_.peak, usage_.in_use);
  return std::make_shared<Block>(shared_from_this(), region, size, whole);
}

void Pool::add_gap(Chunk &chunk, u32 offset, u32 size) {
  const auto absorb = [&](std::map<u32, u32>::iterator neighbour) {
    gaps_.erase({neighbour->second, chunk.buffer.get(), neighbour->first});
    offset = std::min(offset, neighbour->first);
    size += neighbour->second;
    return chunk.gaps.erase(neighbour);
  };
  auto next = chunk.gaps.lower_bound(offset);
  if (next != chunk.gaps.end() && next->first == offset + size) next = absorb(next);
  if (next != chunk.gaps.begin() && std::prev(next)->first + std::prev(next)->second == offset) absorb(std::prev(next));
  chunk.gaps[offset] = size;
  gaps_.insert({size, chunk.buffer.get(), offset});
}

void Pool::trim(std::size_t idle_floats) {
  const auto drop = [&](Buffer *buffer) {
    usage_.held -= chunks_.at(buffer).size;
    chunks_.erase(buffer);
  };
  while (idle_floats_ > idle_floats || idle_.size() > MOST_IDLE_BUFFERS) {
    idle_floats_ -= idle_.front()->size;
    drop(idle_.front()->buffer.get());
    idle_.pop_front();
  }
  while (!gaps_.empty() && gaps_.rbegin()->size == SMALL_CHUNK) {
    drop(gaps_.rbegin()->buffer);
    gaps_.erase(std::prev(gaps_.end()));
  }
}

void Pool::take_back(const Block &block) {
  const std::lock_guard lock(mutex_);
  Chunk &chunk = chunks_.at(block.region.buffer);
  usage_.in_use -= block.size;
  if (block.whole_) {
    idle_.push_back(&chunk);
    idle_floats_ += chunk.size;
  } else {
    add_gap(chunk, block.region.offset, static_cast<u32>(block.size));
  }
}

}  // namespace primitiv::plan
