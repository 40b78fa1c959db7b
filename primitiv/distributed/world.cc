// The transport of a Team: two collective calls, and an end that leaves no rank waiting.
#include "primitiv/distributed/world.h"

#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "primitiv/base/error.h"

namespace primitiv::mpi {

namespace {

/// MPI counts in int.
constexpr std::size_t MOST_FLOATS = 1 << 28;

/// Worlds that others may still be waiting for.
int unfinished_worlds = 0;

void check(int code, const char *call) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  throw Error(call + (": " + std::string(text, length)));
}

bool holds(int (*question)(int *)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

/// At exit rather than in the destructor, so that the program first gets to report its exception.
void end_job_if_unfinished() {
  if (unfinished_worlds == 0 || holds(MPI_Finalized)) return;
  std::fflush(nullptr);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

std::uint32_t ask(int (*question)(MPI_Comm, int *), MPI_Comm ranks) {
  int answer = 0;
  question(ranks, &answer);
  return answer;
}

cpu_set_t cores_of(pid_t process) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  sched_getaffinity(process, sizeof cores, &cores);
  return cores;
}

struct CoreUse {
  std::uint32_t sharers, idle;
};

CoreUse count_core_use(MPI_Comm machine) {
  const cpu_set_t own = cores_of(0);
  std::vector<cpu_set_t> all(ask(MPI_Comm_size, machine));
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine), "MPI_Allgather");
  std::uint32_t sharers = 0;
  cpu_set_t used = own;
  for (cpu_set_t &cores : all) {
    CPU_OR(&used, &used, &cores);
    CPU_AND(&cores, &cores, &own);
    sharers += CPU_COUNT(&cores) > 0 ? 1 : 0;
  }
  // Only Open MPI's launcher is known to bind ranks unasked.
  const cpu_set_t offered = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ? cores_of(getppid()) : used;
  return {std::max(sharers, 1U), static_cast<std::uint32_t>(std::max(CPU_COUNT(&offered) - CPU_COUNT(&used), 0))};
}

}  // namespace

struct World::State {
  bool owns_mpi = !holds(MPI_Initialized);
  int exceptions = std::uncaught_exceptions();
  MPI_Comm ranks = MPI_COMM_NULL;
};

World::World() : state_(std::make_unique<State>()) {
  if (holds(MPI_Finalized)) throw Error("mpi::World: MPI has ended, and cannot start again; make only one World");
  if (int provided = 0; state_->owns_mpi) {
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
  }
  if (unfinished_worlds++ == 0) std::atexit(end_job_if_unfinished);
  check(MPI_Comm_dup(MPI_COMM_WORLD, &state_->ranks), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(state_->ranks, MPI_ERRORS_RETURN);
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(state_->ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), "MPI_Comm_split_type");
  const CoreUse cores = count_core_use(machine);
  place_ = {ask(MPI_Comm_rank, state_->ranks), ask(MPI_Comm_size, state_->ranks), ask(MPI_Comm_rank, machine),
            cores.sharers, cores.idle};
  MPI_Comm_free(&machine);
}

World::~World() {
  if (holds(MPI_Finalized) || (size() > 1 && std::uncaught_exceptions() > state_->exceptions)) return;
  try {
    leave();
  } catch (const Error &error) {
    std::fprintf(stderr, "primitiv: %s\n", error.what());
    return;
  }
  --unfinished_worlds;
  MPI_Comm_free(&state_->ranks);
  if (state_->owns_mpi) MPI_Finalize();
}

void World::all_gather(const void *own, std::size_t bytes, void *all) {
  const int count = static_cast<int>(bytes);
  check(MPI_Allgather(own, count, MPI_BYTE, all, count, MPI_BYTE, state_->ranks), "MPI_Allgather");
}

void World::all_reduce(float *values, std::size_t count) {
  for (std::size_t start = 0; start < count; start += MOST_FLOATS) {
    const int part = static_cast<int>(std::min(MOST_FLOATS, count - start));
    check(MPI_Allreduce(MPI_IN_PLACE, values + start, part, MPI_FLOAT, MPI_SUM, state_->ranks), "MPI_Allreduce");
  }
}

}  // namespace primitiv::mpi
