// Feeding a training loop: which samples come next, and samples that stay on the device.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::nn {

/// The indices of a data set's samples, a batch at a time, epoch after epoch. Each epoch has every sample once, and
/// ends with a short batch if need be. With a seed each epoch has its own order, which is the same on every system.
class Batches {
 public:
  /// Throws if `samples` or `batch_size` is 0.
  Batches(std::uint32_t samples, std::uint32_t batch_size, std::optional<std::uint32_t> seed = std::nullopt);

  std::uint32_t samples() const { return samples_; }
  std::optional<std::uint32_t> seed() const { return seed_; }
  std::uint32_t per_epoch() const { return (samples_ - 1) / batch_size_ + 1; }
  std::vector<std::uint32_t> next();

  /// The number of batches given so far. It is all the state there is: set it to continue a run.
  std::uint64_t position() const { return position_; }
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
std::vector<std::uint32_t> labels_at(const std::vector<std::uint32_t> &labels, const std::vector<std::uint32_t> &ids);

/// A data set in device memory, so that a step sends only indices.
class DeviceData {
 public:
  /// The samples are the tensor's batch.
  explicit DeviceData(const Tensor &samples);

  std::uint32_t size() const { return samples_.shape().batch(); }
  /// Those samples as a batch, with no gradient; a Node is in the default graph. Throws on no ids or one out of range.
  template <NodeOrTensor Var>
  Var batch(const std::vector<std::uint32_t> &ids) const;

 private:
  Tensor samples_;
};

}  // namespace primitiv::nn
