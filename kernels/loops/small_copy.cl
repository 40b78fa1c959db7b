// Copies a few words from a buffer or, if that is null, from its own arguments.

typedef struct {
  uint at[WORD_COUNT];
} Words;

__kernel void copy_words(__global uint *to, __global const uint *from, uint count, const Words words) {
  // It admits no successor early, since a compiler may move the reads of a table to before that one's wait.
  AWAIT_EARLIER_KERNELS
  const uint i = get_group_id(0) * GROUP_SIZE + get_local_id(0);
  if (i < count) to[i] = from ? from[i] : words.at[i];
}
