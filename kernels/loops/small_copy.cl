// Copies a few words from a buffer or, if that is null, from its own arguments.

typedef struct {
  uint at[ARG_COUNT];
} Args;

__kernel void copy_words(__global uint *to, __global const uint *from, uint count, const Args args) {
  // This kernel does not let the next one start early, since a compiler may move that kernel's reads of the table ahead
  // of its wait.
  AWAIT_EARLIER_KERNELS
  const uint i = get_group_id(0) * GROUP_SIZE + get_local_id(0);
  if (i < count) to[i] = from ? from[i] : args.at[i];
}
