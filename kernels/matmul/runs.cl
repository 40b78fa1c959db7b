// Reads a run of consecutive elements from global memory into registers, for the kernels that use no local tiles.

// A run has 2, 4, 8 or 16 bytes. It gives zeros unless it `exists`, but is read all the same, to spare a branch.
ALWAYS_INLINE uint4 read_run(__global const void *from, uint bytes, bool exists) {
  uint4 run = UINT4(0, 0, 0, 0);
  if (bytes == 16) run = LOAD_WORDS4(from, 0);
  if (bytes == 8) {
    const uint2 two = LOAD_WORDS2(from, 0);
    run = UINT4(two.x, two.y, 0, 0);
  }
  if (bytes <= 4) run.x = bytes == 4 ? LOAD_WORDS1(from, 0) : LOAD_BITS16(from, 0);
  return exists ? run : UINT4(0, 0, 0, 0);
}

ALWAYS_INLINE uint word_of(uint4 run, uint i) { return i == 0 ? run.x : i == 1 ? run.y : i == 2 ? run.z : run.w; }
// Element i of a run, given whether its elements are narrow and how they are widened.
#define RUN_ELEMENT(narrow, widen, run, i) (narrow ? widen(word_of(run, (i) / 2) >> (i) % 2 * 16) : as_float(word_of(run, i)))
