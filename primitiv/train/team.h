// Data parallelism: processes that each compute a share of every batch, and so keep equal copies of one model.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "primitiv/model/model.h"
#include "primitiv/train/meter.h"

namespace primitiv::nn {

/// The processes of a data-parallel job, which are called ranks. A plain Team is this process alone, and `mpi::World`
/// is all that were launched together. Every rank must make the collective calls in the same order; if they do not,
/// each throws.
class PRIMITIV_API Team {
 public:
  Team() = default;
  Team(const Team &) = delete;
  Team &operator=(const Team &) = delete;
  virtual ~Team() = default;

  /// The number of this process, from 0 to `size() - 1`.
  std::uint32_t rank() const { return place_.rank; }
  /// The number of processes.
  std::uint32_t size() const { return place_.size; }

  /// As `primitiv::make_device`, but the ranks of a machine spread over its GPUs, or divide the cores that they share.
  std::unique_ptr<Device> make_device(const std::string &spec = "auto") const;
  /// This rank's part of a batch. Parts differ in size by at most 1, the later ones being smaller and perhaps empty.
  std::vector<std::uint32_t> share(const std::vector<std::uint32_t> &ids) const;

  /// Collective, before training: gives all ranks rank 0's values and statistics, and from then on gives the devices of
  /// each rank a random sequence of their own. Throws on all ranks, naming a difference, unless their models are alike.
  void broadcast(Model &model);
  /// Collective, between `backward` and `update`. Each rank's gradients are those of a mean over its `samples`, and
  /// become those of the mean over all ranks' samples; a rank with no samples need compute nothing. Running statistics,
  /// such as those of BatchNorm, take rank 0's values. Throws if no rank has a sample.
  void average_gradients(Model &model, std::size_t samples);

  /// Collective: the sum of each rank's number.
  double sum(double number);
  /// Collective: the mean of all that the ranks' meters have counted. Throws if none has counted anything.
  double mean(const Meter &meter);

 protected:
  /// Where this process runs within the job.
  struct Place {
    std::uint32_t rank = 0;          ///< The number of this process.
    std::uint32_t size = 1;          ///< The number of processes.
    std::uint32_t local_rank = 0;    ///< Its number among the ranks of this machine.
    std::uint32_t core_sharers = 1;  ///< The ranks that may run on this one's cores, itself included.
    std::uint32_t idle_cores = 0;    ///< The launcher's cores that no rank of this machine may run on.
  };

  /// Collective, as the last call of all, so that a rank that still makes other calls gets an error.
  void leave() { rendezvous(Call::LEAVE); }

  Place place_;  ///< Set by the constructor of a derived class.

 private:
  friend class Run;
  friend class Autosave;

  enum class Call : std::uint64_t { BROADCAST, AVERAGE_GRADIENTS, SUM, SAVE, LOAD, AUTOSAVE, LEAVE };
  using Payload = std::array<std::uint64_t, 2>;

  /// Begins each collective call: gives every rank's payload, and throws unless all ranks are in that call.
  std::vector<Payload> rendezvous(Call call, Payload payload = {});
  void require_alike(const std::string &description);

  /// Supplied by the transport. Each rank gives `bytes` bytes, and gets those of all in the order of their ranks.
  virtual void all_gather(const void *own, std::size_t bytes, void *all);
  /// Replaces the values by their sums over all ranks, with the same bits on each.
  virtual void all_reduce(float * /*values*/, std::size_t /*count*/) {}
};

}  // namespace primitiv::nn
