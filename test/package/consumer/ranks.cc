// Is only linked.
#include <primitiv/distributed/world.h>

int main() { const primitiv::mpi::World world; }
