// Fused loops without rows. Each takes its number of work-items, which take one, four or eight positions, and leaves the rest
// to the next.

LOOP_KERNEL {
  FIND_GROUP
  uint item = group * GROUP_SIZE + get_local_id(0);
  /* BODY */
}
