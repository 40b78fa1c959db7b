// A merge sort. `sort_tiles` cuts the rows into runs and sorts those in local memory. If a row has several runs, each
// launch of `merge_runs` then merges them in pairs. Only the first `kept` entries of a run count. An entry has a number's
// rank above its index, so no two are equal.

// Mirrors the structure in sort_launch.cc.
STRUCT(Merge) {
  uint numbers_start, result_start, length, rows, kept, descending;
  uint run, runs, chunks, from_half;  // `runs` counts those of a row that the launch makes.
};

#define LAST_ENTRY (~(ulong)0)

// Fills `merged` with CHUNK entries of the merger of two runs, from entry `done` on. A(i) and B(i) read the runs. A binary
// search along the "merge path" first finds how many of the earlier entries come from A.
#define MERGE_CHUNK(merged, A, a_count, B, b_count, done)          \
  uint from_a = done - min(done, b_count);                         \
  for (uint most = min(done, a_count); from_a < most;) {           \
    const uint middle = (from_a + most) / 2;                       \
    if (A(middle) < B(done - 1 - middle)) {                        \
      from_a = middle + 1;                                         \
    } else {                                                       \
      most = middle;                                               \
    }                                                              \
  }                                                                \
  uint from_b = done - from_a;                                     \
  ulong x = from_a < a_count ? A(from_a) : LAST_ENTRY;             \
  ulong y = from_b < b_count ? B(from_b) : LAST_ENTRY;             \
  _Pragma("unroll") for (uint i = 0; i < CHUNK; ++i) {             \
    merged[i] = x < y ? x : y;                                     \
    if (x < y) {                                                   \
      x = ++from_a < a_count ? A(from_a) : LAST_ENTRY;             \
    } else {                                                       \
      y = ++from_b < b_count ? B(from_b) : LAST_ENTRY;             \
    }                                                              \
  }

#if SORTS_TILES

#define TILE (GROUP_SIZE * CHUNK)
// A gap after each chunk spreads the work-items over the banks.
#define CELL(i) tile[(i) + (i) / CHUNK]
#define FIRST_RUN(i) CELL(start + (i))
#define SECOND_RUN(i) CELL(start + run + (i))

// Zeros of both signs are one number, and NaN is the largest.
ALWAYS_INLINE ulong entry_of(float number, uint index, uint descending) {
  const uint bits = as_uint(number), size = bits & 0x7fffffffu;
  const uint rank = size > 0x7f800000u ? ~0u : bits == size ? 0x80000000u + size : 0x80000000u - size;
  return (ulong)(descending ? ~rank : rank) << 32 | index;
}

// `m.run` is a power of two from CHUNK to TILE. A tile holds several short rows, or one run of a long one.
__kernel void sort_tiles(__global const float *numbers, __global uint *result, __global ulong *halves, Merge m) {
  FOLLOW_EARLIER_KERNELS
  LOCAL ulong tile[TILE + GROUP_SIZE];
  const uint item = get_local_id(0), first_run = get_group_id(0) * (TILE / m.run);
  const uint first_row = first_run / m.runs, first_index = first_run % m.runs * m.run;
  for (uint i = item; i < TILE; i += GROUP_SIZE) {
    const uint row = first_row + i / m.run, index = first_index + (i & (m.run - 1));
    const bool exists = row < m.rows && index < m.length;
    CELL(i) = exists ? entry_of(numbers[m.numbers_start + row * m.length + index], index, m.descending) : LAST_ENTRY;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // Each work-item sorts a chunk in its registers, by odd-even transposition.
  ulong own[CHUNK];
#pragma unroll
  for (uint i = 0; i < CHUNK; ++i) own[i] = CELL(item * CHUNK + i);
#pragma unroll
  for (uint turn = 0; turn < CHUNK; ++turn) {
#pragma unroll
    for (uint i = turn % 2; i + 1 < CHUNK; i += 2) {
      const ulong left = own[i], right = own[i + 1];
      own[i] = left < right ? left : right;
      own[i + 1] = left < right ? right : left;
    }
  }
#pragma unroll
  for (uint i = 0; i < CHUNK; ++i) CELL(item * CHUNK + i) = own[i];
  barrier(CLK_LOCAL_MEM_FENCE);

  for (uint run = CHUNK; run < m.run; run *= 2) {
    const uint done = item * CHUNK & (2 * run - 1), start = item * CHUNK - done, count = min(run, m.kept);
    if (done < m.kept) {
      MERGE_CHUNK(own, FIRST_RUN, count, SECOND_RUN, count, done)
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (done < m.kept) {
#pragma unroll
      for (uint i = 0; i < CHUNK; ++i) CELL(item * CHUNK + i) = own[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  for (uint i = item; i < TILE; i += GROUP_SIZE) {
    const uint place = i & (m.run - 1), index = first_index + place;
    if (place >= m.kept || index >= m.length) continue;
    const uint row = first_row + i / m.run;
    if (m.runs > 1) {
      halves[row * m.length + index] = CELL(i);
    } else if (row < m.rows) {
      result[m.result_start + row * m.kept + index] = (uint)CELL(i) + INDEX_BIAS;
    }
  }
}

#else

#define FIRST_RUN(i) from[a + (i)]
#define SECOND_RUN(i) from[b + (i)]

// A work-item makes one chunk. The passes read and write the two halves of the workspace in turn.
__kernel void merge_runs(__global const float *numbers, __global uint *result, __global ulong *halves, Merge m) {
  FOLLOW_EARLIER_KERNELS
  const ulong item = (ulong)get_group_id(0) * GROUP_SIZE + get_local_id(0);
  if (item >= (ulong)m.chunks * m.runs * m.rows) return;
  const uint done = (uint)item % m.chunks * CHUNK, pair = (uint)item / m.chunks, row = pair / m.runs;
  const uint a = pair % m.runs * 2 * m.run, b = a + min(m.run, m.length - a);
  const uint a_count = min(b - a, m.kept), b_count = min(min(m.run, m.length - b), m.kept);
  const uint end = min(a_count + b_count, m.kept);
  if (done >= end) return;

  const ulong half_size = (ulong)m.length * m.rows;
  __global const ulong *const from = halves + (m.from_half * half_size + row * m.length);
  __global ulong *const to = halves + ((1 - m.from_half) * half_size + row * m.length);
  ulong merged[CHUNK];
  MERGE_CHUNK(merged, FIRST_RUN, a_count, SECOND_RUN, b_count, done)
#pragma unroll
  for (uint i = 0; i < CHUNK; ++i) {
    if (done + i >= end) continue;
    if (m.runs > 1) {
      to[a + done + i] = merged[i];
    } else {
      result[m.result_start + row * m.kept + done + i] = (uint)merged[i] + INDEX_BIAS;
    }
  }
}

#endif
