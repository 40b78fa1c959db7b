#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <unordered_map>
#include <utility>

#include "primitiv/plan/backend.h"
#include "primitiv/plan/key.h"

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
    novel_plans_ -= !std::exchange(entry.has_recurred, true);
    recency_.splice(recency_.end(), recency_, entry.place);
    latest_ = &*found;
    return entry.executable.get();
  }

  Executable *insert(const Key &key, std::unique_ptr<Executable> executable) {
    latest_ = nullptr;
    const bool has_recurred = std::ranges::count(dropped_, KeyHash()(key)) > 0;
    while (!entries_.empty() && (entries_.size() >= MOST_PLANS || words_ + key.size() > MOST_WORDS))
      drop(recency_.begin());
    if (!has_recurred && novel_plans_ == MOST_NOVEL_PLANS) {
      drop(std::ranges::find_if(recency_, [](const auto *known) { return !known->second.has_recurred; }));
    }
    Recency last(1);
    latest_ = last.front() = &*entries_.emplace(key, Entry{std::move(executable), last.begin(), has_recurred}).first;
    recency_.splice(recency_.end(), last);
    words_ += key.size();
    novel_plans_ += !has_recurred;
    return latest_->second.executable.get();
  }

 private:
  /// A plan takes some 25 bytes for each word of its key.
  static constexpr std::size_t MOST_PLANS = 512, MOST_WORDS = 1 << 23, MOST_NOVEL_PLANS = 128;

  struct Entry;
  using Recency = std::list<std::pair<const Key, Entry> *>;
  struct Entry {
    std::unique_ptr<Executable> executable;
    Recency::iterator place;
    bool has_recurred;
  };

  void drop(Recency::iterator place) {
    const auto &[key, entry] = **place;
    words_ -= key.size();
    novel_plans_ -= !entry.has_recurred;
    dropped_[drops_++ % MOST_PLANS] = KeyHash()(key);
    entries_.erase(entries_.find(key));
    recency_.erase(place);
  }

  std::unordered_map<Key, Entry, KeyHash> entries_;
  Recency recency_;
  Recency::value_type latest_ = nullptr;
  std::array<std::size_t, MOST_PLANS> dropped_ = {};  ///< The hashes of the last keys to go.
  std::size_t words_ = 0, novel_plans_ = 0, drops_ = 0;
};

}  // namespace primitiv::plan
