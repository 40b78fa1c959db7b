#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <unordered_map>
#include <utility>

#include "primitiv/plan/key.h"
#include "primitiv/runtime/backend.h"

namespace primitiv::plan {

/// The most recently used executables, by the whole key of their programs. Those that have been asked for only once get
/// less room, since a script whose sizes keep growing would fill all of it for nothing.
class PlanCache {
 public:
  Executable *find(const Key &key) {
    // Most steps repeat the one before, which is quicker to see than a long key is to hash.
    if (latest_ != nullptr && latest_->second.has_recurred && latest_->first == key)
      return latest_->second.executable.get();
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    Entry &entry = found->second;
    if (!std::exchange(entry.has_recurred, true)) novel_.remove(key);
    recency_.splice(recency_.end(), recency_, entry.place);
    latest_ = &*found;
    return entry.executable.get();
  }

  Executable *insert(const Key &key, std::unique_ptr<Executable> executable) {
    latest_ = nullptr;
    const bool has_recurred = std::ranges::count(dropped_, KeyHash()(key)) > 0;
    while (!all_.has_room_for(key)) drop(recency_.begin());
    while (!has_recurred && !novel_.has_room_for(key)) {
      drop(std::ranges::find_if(recency_, [](const auto *known) { return !known->second.has_recurred; }));
    }
    Recency last(1);
    latest_ = last.front() = &*entries_.emplace(key, Entry{std::move(executable), last.begin(), has_recurred}).first;
    recency_.splice(recency_.end(), last);
    all_.add(key);
    if (!has_recurred) novel_.add(key);
    return latest_->second.executable.get();
  }

 private:
  static constexpr std::size_t MOST_PLANS = 512;

  /// A plan takes 40 to 80 bytes for each word of its key. One alone may be of any size.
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
    bool has_recurred;
  };

  void drop(Recency::iterator place) {
    const auto &[key, entry] = **place;
    all_.remove(key);
    if (!entry.has_recurred) novel_.remove(key);
    dropped_[drops_++ % MOST_PLANS] = KeyHash()(key);
    entries_.erase(entries_.find(key));
    recency_.erase(place);
  }

  std::unordered_map<Key, Entry, KeyHash> entries_;
  Recency recency_;
  Recency::value_type latest_ = nullptr;
  std::array<std::size_t, MOST_PLANS> dropped_ = {};  ///< The hashes of the last keys to go.
  std::size_t drops_ = 0;
  Budget all_{MOST_PLANS, 5 << 20}, novel_{128, 5 << 15};
};

}  // namespace primitiv::plan
