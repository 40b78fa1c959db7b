#include "primitiv/base/recycle.h"

#include <new>
#include <utility>

#include "primitiv/base/prefetch.h"
#include "primitiv/base/rounding.h"

namespace primitiv::detail {
namespace {

constexpr std::size_t SIZE_STEP = 32, SIZE_CLASSES = 33;
// GCC has only the first of these macros, and Clang 14 only the second.
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr std::size_t MOST_IDLE_STEPS = 0;  // So that a use after free is seen.
#else
constexpr std::size_t MOST_IDLE_STEPS = (8 << 20) / SIZE_STEP;
#endif

struct Link {
  Link *next;
};

// Has no destructor, since global tensors die after their thread's variables do.
struct FreeLists {
  Link *first[SIZE_CLASSES];
  std::size_t room;
  bool is_open;
};
thread_local FreeLists lists;

struct ReleaseAtThreadExit {
  ~ReleaseAtThreadExit() {
    lists.room = 0;
    for (Link *&link : lists.first) {
      while (link != nullptr) ::operator delete(std::exchange(link, link->next));
    }
  }
};

std::size_t size_class(std::size_t bytes) { return divide_up(bytes, SIZE_STEP); }

}  // namespace

void *take_block(std::size_t bytes) {
  FreeLists &own = lists;
  const std::size_t size = size_class(bytes);
  if (size < SIZE_CLASSES && own.first[size] != nullptr) {
    own.room += size;
    prefetch(own.first[size]->next);
    return std::exchange(own.first[size], own.first[size]->next);
  }
  if (!std::exchange(own.is_open, true)) {
    thread_local const ReleaseAtThreadExit release;
    own.room = MOST_IDLE_STEPS;
  }
  return ::operator new(size *SIZE_STEP);
}

void recycle_block(void *block, std::size_t bytes) noexcept {
  FreeLists &own = lists;
  const std::size_t size = size_class(bytes);
  if (size == 0 || size >= SIZE_CLASSES || size > own.room) return ::operator delete(block);
  own.room -= size;
  own.first[size] = new (block) Link{own.first[size]};
}

}  // namespace primitiv::detail
