// A device's memory pool. It needs no size: what it keeps idle is bounded by what has been in use.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <set>

#include "primitiv/plan/backend.h"

namespace primitiv::plan {

class Pool;

/// Memory on loan from a pool. Values share a block when they are parts of one array.
class Block {
 public:
  Block(std::shared_ptr<Pool> pool, Region region, std::size_t size, bool whole);
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;
  ~Block();

  const Region region;
  const std::size_t size;

 private:
  friend class Pool;
  std::shared_ptr<Pool> pool_;
  bool whole_;
};

class Pool : public std::enable_shared_from_this<Pool> {
 public:
  enum class Use {
    RESULT,  ///< Small blocks lie together in a few buffers, so that one launch can reach many of them.
    UPLOAD,  ///< A buffer of its own that no queued work touches.
  };

  /// Returns null if the backend has no memory even after the pool has given back all that is idle.
  std::shared_ptr<Block> allocate(Backend &backend, std::size_t floats, Use use);

  struct Usage {
    std::size_t in_use = 0, peak = 0, held = 0;  ///< In floats; `held` counts idle memory too.
  };
  Usage usage();

 private:
  friend class Block;

  struct Chunk {
    std::unique_ptr<Buffer> buffer;
    std::size_t size;
    Use use;
    std::map<u32, u32> gaps;  ///< Of a chunk of small blocks: the size of each free range, by its offset.
  };
  struct Gap {
    u32 size;
    Buffer *buffer;
    u32 offset;
    auto operator<=>(const Gap &) const = default;
  };

  Chunk *add_chunk(Backend &backend, std::size_t floats, Use use);
  std::shared_ptr<Block> allocate_small(Backend &backend, u32 floats);
  std::shared_ptr<Block> allocate_whole(Backend &backend, std::size_t floats, Use use);
  std::shared_ptr<Block> lend(Region region, std::size_t size, bool whole);
  void add_gap(Chunk &chunk, u32 offset, u32 size);
  void trim(std::size_t idle_floats);
  void take_back(const Block &block);

  std::mutex mutex_;
  std::map<Buffer *, Chunk> chunks_;
  std::set<Gap> gaps_;
  std::list<Chunk *> idle_;  ///< Whole buffers, the longest idle first.
  std::size_t idle_floats_ = 0;
  Usage usage_;
};

}  // namespace primitiv::plan
