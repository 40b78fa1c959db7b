// One pass of a merge sort. Each row consists of sorted runs, of which only the first `kept` entries count, and a
// work-item makes CHUNK entries of two runs' merger. An entry has a number's rank above its index, so no two are equal.

// Mirrors the structure in sort_launch.cc.
STRUCT(Merge) {
  uint numbers_start, result_start, length, rows, kept, descending;
  uint run, pairs, chunks, from_half;
};

// Zeros of both signs are one number, and NaN is the largest.
ALWAYS_INLINE ulong entry_of(float number, uint index, uint descending) {
  const uint bits = as_uint(number), size = bits & 0x7fffffffu;
  const uint rank = size > 0x7f800000u ? ~0u : bits == size ? 0x80000000u + size : 0x80000000u - size;
  return (ulong)(descending ? ~rank : rank) << 32 | index;
}

__kernel void merge_runs(__global const float *numbers, __global uint *result, __global ulong *halves, Merge m) {
  FOLLOW_EARLIER_KERNELS
  const ulong item = (ulong)get_group_id(0) * GROUP_SIZE + get_local_id(0);
  if (item >= (ulong)m.chunks * m.pairs * m.rows) return;
  const uint done = (uint)item % m.chunks * CHUNK, pair = (uint)item / m.chunks, row = pair / m.pairs;
  const uint a = pair % m.pairs * 2 * m.run, b = a + min(m.run, m.length - a);
  const uint a_count = min(b - a, m.kept), b_count = min(min(m.run, m.length - b), m.kept);
  const uint end = min(min(a_count + b_count, m.kept), done + CHUNK);
  if (done >= end) return;

  const ulong half_size = (ulong)m.length * m.rows;
  __global const ulong *const from = halves + (m.from_half * half_size + row * m.length);
  __global ulong *const to = halves + ((1 - m.from_half) * half_size + row * m.length);
  numbers += m.numbers_start + row * m.length;
#define ENTRY(i) (m.run == 1 ? entry_of(numbers[i], i, m.descending) : from[i])

  // How many of the entries before this chunk come from the first run.
  uint taken = done - min(done, b_count);
  for (uint most = min(done, a_count); taken < most;) {
    const uint middle = (taken + most) / 2;
    if (ENTRY(a + middle) < ENTRY(b + done - 1 - middle)) {
      taken = middle + 1;
    } else {
      most = middle;
    }
  }
  for (uint i = done; i < end; ++i) {
    const ulong x = taken < a_count ? ENTRY(a + taken) : ~(ulong)0;
    const ulong y = i - taken < b_count ? ENTRY(b + i - taken) : ~(ulong)0;
    const ulong next = x < y ? x : y;
    taken += x < y ? 1 : 0;
    if (m.pairs > 1) {
      to[a + i] = next;
    } else {
      result[m.result_start + row * m.kept + i] = (uint)next + INDEX_BIAS;
    }
  }
}
