// How a loop kernel gets its scalar arguments, ARG(i), and the number of its work-group within its step. With a table,
// one launch serves several steps, and each group finds its step by binary search.
//
// Declares: Args run_loop

#if HAS_TABLE
#define ARG_PARAMETERS __global const uint *restrict table, uint start, uint steps
#define ARG(i) args[i]
#define FIND_GROUP                                                                 \
  SHARE_BUFFERS                                                                    \
  FOLLOW_EARLIER_KERNELS                                                           \
  uint group = get_group_id(0), step = 0u;                                         \
  for (uint above = steps - 1u; step < above;) {                                   \
    uint middle = (step + above) >> 1;                                             \
    bool is_later = table[start + middle] <= group;                                \
    step = is_later ? middle + 1u : step;                                          \
    above = is_later ? above : middle;                                             \
  }                                                                                \
  group -= step == 0u ? 0u : table[start + step - 1u];                             \
  __global const uint *restrict args = table + start + steps + step * ARG_COUNT;
#else
#define ARG_PARAMETERS Args args
#define ARG(i) args.at[i]
#define FIND_GROUP SHARE_BUFFERS uint group = get_group_id(0); FOLLOW_EARLIER_KERNELS
#endif
