// How a loop kernel gets its words, WORD(i), and the number of its work-group within its step.
//
// Declares: Words run_loop

#if HAS_TABLE
#define WORD_PARAMETERS __global const uint *restrict table, uint start, uint steps
#define WORD(i) words[i]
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
  __global const uint *restrict words = table + start + steps + step * WORD_COUNT;
#else
#define WORD_PARAMETERS Words words
#define WORD(i) words.at[i]
#define FIND_GROUP SHARE_BUFFERS uint group = get_group_id(0); FOLLOW_EARLIER_KERNELS
#endif
