// Reads a work-item's tile of one operand for matmul/direct.cl. This file is included once for each operand, with
// OPERAND(x) standing for a_x or b_x.

// One access reads RUN_OUTER outer indices by RUN_K of k by GROUPS_AT_ONCE groups. At most one of those is above 1.
#define RUN_OUTER (OPERAND(ALONG_K) ? 1 : OPERAND(VECTOR))
#define RUN_K (OPERAND(ALONG_K) ? OPERAND(VECTOR) : 1)
#define RUN_BYTES (OPERAND(VECTOR) * GROUPS_AT_ONCE * sizeof(OPERAND(Element)))

typedef struct {
  uint start;  // Of the operand in its buffer.
  Place places[OPERAND(EXTENT) / RUN_OUTER];
  uint4 runs[OPERAND(EXTENT) / RUN_OUTER][TILE_K / RUN_K];
} OPERAND(Loader);

ALWAYS_INLINE void OPERAND(begin)(OPERAND(Loader) * loader, const Geometry *g, uint start, uint first) {
  loader->start = start;
  UNROLLED for (uint i = 0; i < OPERAND(EXTENT) / RUN_OUTER; ++i) {
    loader->places[i] = OPERAND(outer_place)(g, first + i * RUN_OUTER, RUN_OUTER);
    loader->places[i].offset += start;
  }
}

// What lies at or past `k_end`, or outside an image, is zero.
ALWAYS_INLINE void OPERAND(fetch)(OPERAND(Loader) * loader, const Geometry *g, __global const OPERAND(Element) * source,
                                  uint k_begin, uint k_end) {
  UNROLLED for (uint j = 0; j < TILE_K / RUN_K; ++j) {
    const uint k = k_begin + j * RUN_K;
    const Place k_place = OPERAND(k_place)(g, k);
    UNROLLED for (uint i = 0; i < OPERAND(EXTENT) / RUN_OUTER; ++i) {
      const bool exists = (j == 0 || k < k_end) & OPERAND(exists)(g, loader->places[i], k_place);
      const uint offset = loader->places[i].offset + k_place.offset;
#if IS_NVIDIA
      loader->runs[i][j] = UINT4(0, 0, 0, 0);
      if (exists) loader->runs[i][j] = read_run(source + offset, RUN_BYTES, true);
#else
      // Only NVIDIA can skip a load without a branch.
      loader->runs[i][j] = read_run(source + (exists ? offset : loader->start), RUN_BYTES, exists);
#endif
    }
  }
}

ALWAYS_INLINE float OPERAND(element)(const OPERAND(Loader) * loader, uint outer, uint k, uint group) {
  const uint4 run = loader->runs[outer / RUN_OUTER][k / RUN_K];
  return RUN_ELEMENT(OPERAND(NARROW), OPERAND(widen), run, outer % RUN_OUTER + k % RUN_K + group);
}
