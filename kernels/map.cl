// A fused loop without rows. A work-item takes WIDTH consecutive positions.

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void run_loop(BUFFER_PARAMETERS, WORD_PARAMETERS) {
  FIND_GROUP
  uint item = group * GROUP_SIZE + get_local_id(0);
  if (item >= ITEMS) return;
  uint i = item * WIDTH;
  /* BODY */
}
