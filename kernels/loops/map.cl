// The skeleton of fused elementwise loops. A work-item takes one, four or eight positions. If several loops share the
// kernel, each claims as many work-items as it needs and leaves the rest to the next loop.

LOOP_KERNEL {
  FIND_GROUP
  uint item = group * GROUP_SIZE + get_local_id(0);
  /* BODY */
}
