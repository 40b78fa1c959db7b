#include "primitiv/graph/intern_table.h"

#include <numeric>

#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

constexpr std::size_t LEAST_BUCKETS = 16;

std::uint64_t mix(std::uint64_t hash, std::uint64_t word) { return std::rotl(hash, 23) + word * 0x9e3779b97f4a7c15; }

}  // namespace

template <typename Item>
std::size_t InternTable::Index<Item>::start_of(std::uint64_t hash) const {
  return mix(0, hash ^ hash >> 32) >> 32 & (buckets_.size() - 1);
}

template <typename Item>
template <typename Matches, typename Make>
Item &InternTable::Index<Item>::find_or_add(std::uint64_t hash, const Matches &matches, const Make &make) {
  if (2 * used_ >= buckets_.size()) grow();
  for (std::size_t at = start_of(hash);; at = (at + 1) & (buckets_.size() - 1)) {
    Bucket &bucket = buckets_[at];
    if (bucket.item == nullptr) {
      bucket = {hash, &make()};
      ++used_;
      return *bucket.item;
    }
    if (bucket.hash == hash && matches(*bucket.item)) return *bucket.item;
  }
}

template <typename Item>
void InternTable::Index<Item>::grow() {
  for (const Bucket &bucket :
       std::exchange(buckets_, std::vector<Bucket>(std::max(2 * buckets_.size(), LEAST_BUCKETS)))) {
    if (bucket.item == nullptr) continue;
    std::size_t at = start_of(bucket.hash);
    while (buckets_[at].item != nullptr) at = (at + 1) & (buckets_.size() - 1);
    buckets_[at] = bucket;
  }
}

template <typename Item>
void InternTable::Index<Item>::clear() {
  buckets_.resize(std::min(buckets_.size(), std::bit_ceil(4 * std::exchange(used_, 0))));
  std::ranges::fill(buckets_, Bucket());
}

const Placement &InternTable::placement(const Shape &shape, Device &device) {
  std::uint64_t hash = shape.batch();
  for (ops::u32 dim = 0; dim < shape.depth(); ++dim) hash = mix(hash, shape[dim]);
  const auto make = [&]() -> Placement & {
    const std::shared_ptr<Runtime> &runtime = TensorInternals::runtime(device);
    if (std::ranges::none_of(devices_, [&](const auto &known) { return known.first == &device; })) {
      devices_.emplace_back(&device, runtime);
    }
    return arena_.make<Placement>(Placement{shape, &device, !shape.has_batch() && runtime->backend().wants_batches()});
  };
  return placements_.find_or_add(
      hash, [&](const Placement &known) { return known.is(shape, device); }, make);
}

// Another parameter may have had this address.
ParameterSource &InternTable::source(Parameter &parameter) {
  return sources_.find_or_add(
      reinterpret_cast<std::uintptr_t>(&parameter),
      [&](const ParameterSource &known) { return known.parameter.get() == &parameter; },
      [&]() -> ParameterSource & { return arena_.make<ParameterSource>(parameter); });
}

Function &InternTable::share(NewFunction function, Words description) {
  const auto matches = [&](const Shared &known) { return std::ranges::equal(known.description, description); };
  const auto make = [&]() -> Shared & { return arena_.make<Shared>(Shared{arena_.copy(description), keep(function)}); };
  return shared_
      .find_or_add(std::accumulate(description.begin(), description.end(), std::uint64_t{0}, mix), matches, make)
      .function;
}

RecycledVector<std::shared_ptr<Runtime>> InternTable::clear() {
  placements_.clear();
  sources_.clear();
  shared_.clear();
  arena_.clear();
  RecycledVector<std::shared_ptr<Runtime>> runtimes;
  for (const auto &[device, runtime] : std::exchange(devices_, {})) {
    if (auto alive = runtime.lock()) runtimes.push_back(std::move(alive));
  }
  return runtimes;
}

}  // namespace primitiv::detail
