// A device's caching memory allocator. It needs no configured size: the idle memory that it keeps is bounded by the
// peak that has been in use.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "primitiv/plan/range_allocator.h"
#include "primitiv/runtime/backend.h"

namespace primitiv::plan {

class Pool : public std::enable_shared_from_this<Pool> {
 public:
  static constexpr std::size_t SMALL_BLOCK = 1 << 18;

  enum class Use {
    SMALL,    ///< Small results lie together in a few buffers, so that one launch can reach many of them.
    RESULT,   ///< Becomes SMALL, or gets a buffer of about its size.
    UPLOAD,   ///< A buffer that no queued work touches.
    SCRATCH,  ///< Held for one run, so any larger buffer serves.
  };

 private:
  struct Chunk;
  using Chunks = std::list<Chunk>;
  using Index = std::multimap<std::pair<Use, std::size_t>, Chunks::iterator>;  ///< By use and size.
  struct Chunk {
    std::unique_ptr<Buffer> buffer;
    std::size_t size;
    Use use;
    std::optional<RangeAllocator> ranges;  ///< Set only for a chunk that is divided into small blocks.
    /// While the chunk is in use, this holds its node of the idle index, so that taking it back allocates nothing.
    Index::node_type entry = {};
    Index::iterator place = {};
  };

 public:
  /// Memory on loan. Values share a block when they are parts of one array.
  struct Block {
    Block(std::shared_ptr<Pool> from, Chunks::iterator part_of, std::size_t offset, std::size_t floats);
    Block(const Block &) = delete;
    Block &operator=(const Block &) = delete;
    ~Block() { pool->take_back(*this); }

    const std::shared_ptr<Pool> pool;
    const Chunks::iterator chunk;
    const Region region;
    const std::size_t size;
  };

  /// Returns null if the backend has no memory even after the pool has given back all that is idle.
  std::shared_ptr<Block> allocate(Backend &backend, std::size_t floats, Use use);

  void release_idle();

  struct Usage {
    std::size_t in_use = 0, peak = 0;  ///< In floats.
  };
  Usage usage();

 private:
  void make_room();
  bool add_chunk(Backend &backend, Chunks &list, std::size_t floats, Use use);
  std::shared_ptr<Block> allocate_small(Backend &backend, std::size_t floats);
  std::shared_ptr<Block> allocate_whole(Backend &backend, std::size_t floats, Use use);
  void drop_idle(Chunks::iterator chunk);
  void trim(std::size_t idle_floats);
  void take_back(const Block &block);

  std::mutex mutex_;
  Chunks small_, lent_, idle_;  ///< `idle_` starts with the chunk that has been idle for longest.
  Index idle_index_;
  std::size_t idle_floats_ = 0, dropped_floats_ = 0;
  Usage usage_;
};

using Block = Pool::Block;

}  // namespace primitiv::plan
