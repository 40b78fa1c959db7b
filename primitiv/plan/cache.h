#pragma once

#include <list>
#include <unordered_map>

#include "primitiv/plan/backend.h"
#include "primitiv/plan/key.h"

namespace primitiv::plan {

/// The most recently used executables, by the whole key of their programs.
class PlanCache {
 public:
  Executable *find(const Key &key) {
    // Most steps repeat the one before, which is quicker to see than a long key is to hash.
    if (latest_ != nullptr && *recency_.back() == key) return latest_;
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    recency_.splice(recency_.end(), recency_, found->second.place);
    return latest_ = found->second.executable.get();
  }

  Executable *insert(const Key &key, std::unique_ptr<Executable> executable) {
    latest_ = nullptr;
    words_ += key.size();
    while (!entries_.empty() && (entries_.size() >= MOST_PLANS || words_ > MOST_WORDS)) {
      words_ -= recency_.front()->size();
      entries_.erase(entries_.find(*recency_.front()));
      recency_.pop_front();
    }
    const auto entry = entries_.emplace(key, Entry{std::move(executable), {}}).first;
    entry->second.place = recency_.insert(recency_.end(), &entry->first);
    return latest_ = entry->second.executable.get();
  }

 private:
  static constexpr std::size_t MOST_PLANS = 512, MOST_WORDS = 1 << 23;

  struct Entry {
    std::unique_ptr<Executable> executable;
    std::list<const Key *>::iterator place;
  };

  std::unordered_map<Key, Entry, KeyHash> entries_;
  std::list<const Key *> recency_;
  Executable *latest_ = nullptr;
  std::size_t words_ = 0;
};

}  // namespace primitiv::plan
