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

/// The ranks of a job. A plain Team is this process alone, and `mpi::World` all that were launched together. Every rank
/// must make the calls marked "together" in the same order; if they do not, each throws.
class Team {
 public:
  Team() = default;
  Team(const Team &) = delete;
  Team &operator=(const Team &) = delete;
  virtual ~Team() = default;

  std::uint32_t rank() const { return place_.rank; }
  std::uint32_t size() const { return place_.size; }

  /// As `primitiv::make_device`, but the ranks of a machine spread over its GPUs, or divide the cores that they share.
  std::unique_ptr<Device> make_device(const std::string &spec = "auto") const;
  /// This rank's part of a batch. Parts differ in size by at most 1, the later ones being smaller and perhaps empty.
  std::vector<std::uint32_t> share(const std::vector<std::uint32_t> &ids) const;

  /// Together, before training: gives all ranks rank 0's values and statistics, and from then on gives the devices of
  /// each a random sequence of their own. Throws on all ranks, naming a difference, unless their models are alike.
  void broadcast(Model &model);
  /// Together, between `backward` and `update`. Each rank's gradients are those of a mean over its `samples`, and
  /// become those of the mean over all; a rank with no samples need compute nothing. Parameters that are frozen for
  /// good take rank 0's values. Throws if no rank has a sample.
  void average_gradients(Model &model, std::size_t samples);

  /// Together: the sum of each rank's number, and the mean over all that their meters have counted.
  double sum(double number);
  double mean(const Meter &meter);

 protected:
  struct Place {
    std::uint32_t rank = 0, size = 1;
    std::uint32_t local_rank = 0;    ///< Among the ranks of this machine.
    std::uint32_t core_sharers = 1;  ///< The ranks that may run on this one's cores, itself included.
    std::uint32_t idle_cores = 0;    ///< Those of the launcher that no rank of this machine may run on.
  };

  /// Together, as the last call of all.
  void leave() { meet(Call::LEAVE); }

  Place place_;

 private:
  friend class Run;
  friend class Autosave;

  enum class Call : std::uint64_t { BROADCAST, AVERAGE_GRADIENTS, SUM, SAVE, LOAD, AUTOSAVE, LEAVE };
  using Words = std::array<std::uint64_t, 2>;

  /// Opens each joint call: gives every rank's words, and throws unless all are in that call.
  std::vector<Words> meet(Call call, Words words = {});
  void require_alike(const std::string &description);

  /// What a transport supplies. Each rank gives `bytes` bytes, and gets those of all in the order of their ranks.
  virtual void gather(const void *own, std::size_t bytes, void *all);
  /// Replaces the values by their sums over all ranks, with the same bits on each.
  virtual void add_up(float * /*values*/, std::size_t /*count*/) {}
};

}  // namespace primitiv::nn
