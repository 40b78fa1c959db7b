// Shuffling uses Philox, since the standard library's shuffles and distributions differ between implementations.
#include "primitiv/train/batches.h"

#include <algorithm>
#include <numeric>

#include "primitiv/base/require.h"
#include "primitiv/graph/apply.h"
#include "primitiv/plan/philox.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::nn {

namespace {

using ops::u32;

/// The second word of the key, which keeps these draws apart from those of a device with the same seed.
constexpr u32 SHUFFLE_STREAM = 0x53485546;

/// Fisher and Yates's shuffle. With 64 bits a draw, the remainder's bias is below 2^-32.
void shuffle(std::vector<u32> &order, u32 seed, std::uint64_t epoch) {
  for (u32 i = order.size() - 1; i > 0; --i) {
    const auto words =
        plan::philox({i, 0, static_cast<u32>(epoch), static_cast<u32>(epoch >> 32)}, {seed, SHUFFLE_STREAM});
    std::swap(order[i], order[(std::uint64_t{words[1]} << 32 | words[0]) % (i + 1)]);
  }
}

void check_ids(const char *name, const std::vector<u32> &ids, std::size_t count) {
  for (const u32 id : ids) PRIMITIV_REQUIRE(id < count, "{}: an id must be below {}, got {}", name, count, id);
}

struct PickSamples {
  Tensor samples;
  std::vector<u32> ids;

  static constexpr std::array ATTRIBUTES{"", "ids"};
  static autodiff::Traits traits() { return {}; }
  Tensor forward(autodiff::Forward & /*f*/) const {
    return ops::gather(samples, ops::sample_indices(samples.device(), ids), ops::BATCH);
  }
};

}  // namespace

Batches::Batches(u32 samples, u32 batch_size, std::optional<u32> seed)
    : samples_(samples), batch_size_(batch_size), seed_(seed), order_(samples) {
  PRIMITIV_REQUIRE(samples > 0 && batch_size > 0,
                   "Batches: the number of samples and the batch size must be positive, got {} and {}", samples,
                   batch_size);
}

std::vector<u32> Batches::next() {
  const std::uint64_t epoch = position_ / per_epoch(), first = position_ % per_epoch() * batch_size_;
  if (ordered_epoch_ != epoch) {
    std::iota(order_.begin(), order_.end(), 0);
    if (seed_) shuffle(order_, *seed_, epoch);
    ordered_epoch_ = epoch;
  }
  ++position_;
  return {order_.data() + first, order_.data() + std::min<std::uint64_t>(first + batch_size_, samples_)};
}

std::vector<u32> labels_at(const std::vector<u32> &labels, const std::vector<u32> &ids) {
  check_ids("labels_at", ids, labels.size());
  std::vector<u32> picked(ids.size());
  std::ranges::transform(ids, picked.begin(), [&](u32 id) { return labels[id]; });
  return picked;
}

DeviceData::DeviceData(const Tensor &samples) : samples_(ops::resident(samples)) {}

template <NodeOrTensor Var>
Var DeviceData::batch(const std::vector<u32> &ids) const {
  PRIMITIV_REQUIRE(!ids.empty(), "DeviceData::batch: there must be at least one id");
  check_ids("DeviceData::batch", ids, size());
  const u32 count = ids.size();
  const auto types = detail::TypeRule::exactly({detail::typing_of(samples_).type});
  const detail::Signature signature{"DeviceData::batch", samples_.shape().resize_batch(count), types,
                                    &samples_.device()};
  return detail::apply<Var>(signature, PickSamples{samples_, ids}, {});
}

template Node DeviceData::batch<Node>(const std::vector<u32> &) const;
template Tensor DeviceData::batch<Tensor>(const std::vector<u32> &) const;

}  // namespace primitiv::nn
