// Training in several processes over MPI. Link primitiv::mpi, or -lprimitiv_mpi -lprimitiv.
#pragma once

#include <memory>

#include "primitiv/train/team.h"

/// Training in several processes over MPI, in the library primitiv::mpi.
namespace primitiv::mpi {

/// All the processes that mpirun or srun launched; without a launcher, this one alone. Make one, in `main`. It starts
/// and ends MPI, unless the program has started it. If an exception destroys it, or the program exits while it lives,
/// the whole job is ended as this process exits.
class PRIMITIV_MPI_API World : public nn::Team {
 public:
  /// Joins the job. Throws if MPI has ended already, as it has after an earlier World.
  World();
  ~World() override;

 private:
  void all_gather(const void *own, std::size_t bytes, void *all) override;
  void all_reduce(float *values, std::size_t count) override;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace primitiv::mpi
