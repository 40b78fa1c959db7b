// A fused loop without rows. A work-item takes WIDTH consecutive positions.

LOOP_KERNEL {
  FIND_GROUP
  uint item = group * GROUP_SIZE + get_local_id(0);
  if (item >= ITEMS) return;
  uint i = item * WIDTH;
  /* BODY */
}
