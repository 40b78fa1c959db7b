#include "primitiv/models/balanced_batches.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace primitiv::models {
namespace {

using u32 = std::uint32_t;

/// A larger pool is balanced better. An epoch has at least two, so that its batches differ from the last epoch's.
u32 batches_in_pool(const std::vector<u32> &lengths, u32 per_epoch, bool is_shuffled) {
  constexpr u32 MOST = 128;
  if (!is_shuffled || std::ranges::min(lengths) == std::ranges::max(lengths)) return 1;
  const u32 pools = std::max((per_epoch + MOST - 1) / MOST, 2U);
  return (per_epoch + pools - 1) / pools;
}

}  // namespace

BalancedBatches::BalancedBatches(std::vector<u32> lengths, u32 batch_size, std::optional<u32> seed)
    : lengths_(std::move(lengths)),
      batch_size_(batch_size),
      per_epoch_(nn::Batches(lengths_.size(), batch_size).per_epoch()),
      per_pool_(batches_in_pool(lengths_, per_epoch_, seed.has_value())),
      pools_(lengths_.size(), per_pool_ * batch_size, seed) {}

const std::vector<u32> &BalancedBatches::at(std::uint64_t index) {
  const std::uint64_t place = index % per_epoch_, pool = index / per_epoch_ * pools_.per_epoch() + place / per_pool_;
  if (pools_.position() != pool + 1) {
    pools_.set_position(pool);
    deal(pools_.next());
  }
  return dealt_[place % per_pool_];
}

// The longest sequence that is left goes to the batch with the fewest tokens that still has room.
void BalancedBatches::deal(const std::vector<u32> &pool) {
  std::vector<u32> places(pool.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, std::greater(), [&](u32 place) { return lengths_[pool[place]]; });
  dealt_.assign((pool.size() - 1) / batch_size_ + 1, {});
  std::set<std::pair<std::uint64_t, u32>> open;  // The tokens and the index of each batch with room.
  for (u32 batch = 0; batch < dealt_.size(); ++batch) open.emplace(0, batch);
  for (const u32 place : places) {
    const auto [tokens, batch] = open.extract(open.begin()).value();
    dealt_[batch].push_back(place);
    if (dealt_[batch].size() < batch_size_) open.emplace(tokens + lengths_[pool[place]], batch);
  }
  // The order of the pool is random, and that of the batches follows it.
  for (std::vector<u32> &batch : dealt_) std::ranges::sort(batch);
  std::ranges::sort(dealt_);
  for (std::vector<u32> &batch : dealt_) {
    for (u32 &place : batch) place = pool[place];
  }
}

}  // namespace primitiv::models
