// The input of a training loop: the order of the samples, and a data set that stays on the device.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::nn {

/// The indices of a data set's samples, a batch at a time, epoch after epoch. Each epoch has every sample once, and
/// ends with a short batch if need be. With a seed each epoch has its own order, which is the same on every system.
class PRIMITIV_API Batches {
 public:
  /// Shuffles if there is a seed, and otherwise keeps the order. Throws if `samples` or `batch_size` is 0.
  Batches(std::uint32_t samples, std::uint32_t batch_size, std::optional<std::uint32_t> seed = std::nullopt);

  /// The number of samples in the data set.
  std::uint32_t samples() const { return samples_; }
  /// The seed of the shuffle, if there is one.
  std::optional<std::uint32_t> seed() const { return seed_; }
  /// The number of batches in an epoch, a short last one included.
  std::uint32_t per_epoch() const { return (samples_ - 1) / batch_size_ + 1; }
  /// The indices of the next batch. After an epoch's last batch, the next epoch begins.
  std::vector<std::uint32_t> next();

  /// The number of batches given so far, over all epochs. It is all the state there is.
  std::uint64_t position() const { return position_; }
  /// Continues from a position that `position` gave.
  void set_position(std::uint64_t position) { position_ = position; }

 private:
  friend class Run;

  std::uint32_t samples_, batch_size_;
  std::optional<std::uint32_t> seed_;
  std::uint64_t position_ = 0;
  std::optional<std::uint64_t> ordered_epoch_;
  std::vector<std::uint32_t> order_;
};

/// `labels[id]` for each id. Throws if one is out of range.
PRIMITIV_API std::vector<std::uint32_t> labels_at(const std::vector<std::uint32_t> &labels,
                                                  const std::vector<std::uint32_t> &ids);

/// A data set in device memory, so that a step sends only indices.
class PRIMITIV_API DeviceData {
 public:
  /// Keeps the tensor, whose batch is the samples of the data set.
  explicit DeviceData(const Tensor &samples);

  /// The number of samples.
  std::uint32_t size() const { return samples_.shape().batch(); }
  /// The samples at `ids` as a batch, with no gradient. A Node goes to the default graph. Throws unless there are ids,
  /// all in range.
  template <NodeOrTensor Var>
  Var batch(const std::vector<std::uint32_t> &ids) const;

 private:
  Tensor samples_;
};

}  // namespace primitiv::nn
