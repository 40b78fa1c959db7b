// The skeleton of a large scatter that adds atomically. A work-item takes a run of RUN positions along WIDTH
// neighbouring rows. It sums the neighbours in the run that share an address, and adds each sum once. So sorted indices
// need few atomic additions, and an index that occurs a million times is no more work than others.

#define NOWHERE 0xffffffffu

LOOP_KERNEL {
  FIND_GROUP
  const uint item = group * GROUP_SIZE + get_local_id(0);
  if (item >= ITEMS) return;
  const uint spans = INNER / WIDTH, runs = (LENGTH - 1u) / RUN + 1u;
  const uint first = item % spans * WIDTH + item / spans / runs * INNER * LENGTH;
  const uint run_start = item / spans % runs * RUN;

  // All loads come before the first addition, so that they overlap.
  float values[RUN][WIDTH];
  uint addresses[RUN + 1u];
#pragma unroll
  for (uint k = 0u; k < RUN; ++k) {
    uint i = first + min(run_start + k, LENGTH - 1u) * INNER;
    /* BODY */
    addresses[k] = s0_fits0 && run_start + k < LENGTH ? s0_0 : NOWHERE;
  }
  addresses[RUN] = NOWHERE;

#pragma unroll
  for (uint k = 0u; k < RUN; ++k) {
    if (k > 0u && addresses[k] == addresses[k - 1u]) {
#pragma unroll
      for (uint lane = 0u; lane < WIDTH; ++lane) values[k][lane] += values[k - 1u][lane];
    }
    if (addresses[k] == NOWHERE || addresses[k] == addresses[k + 1u]) continue;
#if WIDTH == 4
    ADD4_ATOMICALLY(TARGET[addresses[k]], values[k][0], values[k][1], values[k][2], values[k][3]);
#else
    ADD_ATOMICALLY(TARGET[addresses[k]], values[k][0]);
#endif
  }
}
