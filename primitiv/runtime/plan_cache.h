// The plan cache, which lets a repeated program skip planning and compilation.
#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <unordered_map>
#include <utility>

#include "primitiv/plan/key.h"
#include "primitiv/runtime/backend.h"

namespace primitiv::plan {

/// A least-recently-used cache of executables, keyed by their whole programs. Plans that have been used only once have
/// a smaller budget, since a script whose sizes keep growing would otherwise fill the cache with plans that never come
/// again. That budget grows with the device's memory in use, so that a large model plans each of its lengths only once.
class PlanCache {
 public:
  Executable *find(const Key &key) {
    // Most training steps repeat the one before, and comparing a long key is quicker than hashing it.
    if (latest_ != nullptr && latest_->second.was_reused && latest_->first == key)
      return latest_->second.executable.get();
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    Entry &entry = found->second;
    if (!std::exchange(entry.was_reused, true)) used_once_.remove(key);
    recency_.splice(recency_.end(), recency_, entry.place);
    latest_ = &*found;
    return entry.executable.get();
  }

  /// `peak_floats` is the most memory that has been in use on the device.
  Executable *insert(const Key &key, std::unique_ptr<Executable> executable, std::size_t peak_floats) {
    latest_ = nullptr;
    used_once_.most_words = std::max(used_once_.most_words, peak_floats / DEVICE_FLOATS_PER_WORD);
    const bool was_reused = std::ranges::count(evicted_, KeyHash()(key)) > 0;
    while (!all_.has_room_for(key)) evict(recency_.begin());
    while (!was_reused && !used_once_.has_room_for(key)) {
      evict(std::ranges::find_if(recency_, [](const auto *known) { return !known->second.was_reused; }));
    }
    Recency last(1);
    latest_ = last.front() = &*entries_.emplace(key, Entry{std::move(executable), last.begin(), was_reused}).first;
    recency_.splice(recency_.end(), last);
    all_.add(key);
    if (!was_reused) used_once_.add(key);
    return latest_->second.executable.get();
  }

 private:
  static constexpr std::size_t MAX_PLANS = 512;
  /// Lets the plans that were used once take about a fifth as much memory as the device's values do.
  static constexpr std::size_t DEVICE_FLOATS_PER_WORD = 80;

  /// A plan takes 40 to 80 bytes for each word of its key. A single plan may exceed the budget.
  struct Budget {
    bool has_room_for(const Key &key) const {
      return plans == 0 || (plans < most_plans && words + key.size() <= most_words);
    }
    void add(const Key &key) {
      ++plans;
      words += key.size();
    }
    void remove(const Key &key) {
      --plans;
      words -= key.size();
    }

    std::size_t most_plans, most_words, plans = 0, words = 0;
  };

  struct Entry;
  using Recency = std::list<std::pair<const Key, Entry> *>;
  struct Entry {
    std::unique_ptr<Executable> executable;
    Recency::iterator place;
    bool was_reused;
  };

  void evict(Recency::iterator place) {
    const auto &[key, entry] = **place;
    all_.remove(key);
    if (!entry.was_reused) used_once_.remove(key);
    evicted_[evictions_++ % MAX_PLANS] = KeyHash()(key);
    entries_.erase(entries_.find(key));
    recency_.erase(place);
  }

  std::unordered_map<Key, Entry, KeyHash> entries_;
  Recency recency_;
  Recency::value_type latest_ = nullptr;
  std::array<std::size_t, MAX_PLANS> evicted_ = {};  ///< The hashes of the keys that were evicted last.
  std::size_t evictions_ = 0;
  Budget all_{MAX_PLANS, 5 << 20}, used_once_{128, 5 << 15};
};

}  // namespace primitiv::plan
