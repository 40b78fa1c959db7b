// A mask that differs both by key and by query, as bits. `pack_mask` reads the mask once, so that attention's kernels
// need only one word to skip a tile, and one for each row to mask it.
//
// The mask is cut into squares of 64 x 64, and each is stored twice: for groups that own its queries, and for groups
// that own its keys. The table starts with one word for each, which has a bit for each row of the other side that some
// own row sees. Then come 64 words for each, one for each own row.

#define SQUARE 64

// Mirrors the structure in attention_launch.cc.
typedef struct {
  uint heads, batch;  // Each is 1 if the mask is shared.
  uint query_blocks, key_blocks;
  uint start;  // In words.
} MaskTable;

ALWAYS_INLINE uint squares_in(MaskTable table) { return table.heads * table.batch * table.query_blocks * table.key_blocks; }

// The squares that one group sweeps are consecutive.
ALWAYS_INLINE uint square_number(MaskTable table, bool owns_keys, uint head, uint batch, uint own, uint other) {
  const uint layer = min(head, table.heads - 1) + table.heads * min(batch, table.batch - 1);
  if (owns_keys) return squares_in(table) + (layer * table.key_blocks + own) * table.query_blocks + other;
  return (layer * table.query_blocks + own) * table.key_blocks + other;
}

ALWAYS_INLINE uint word_of_square(MaskTable table, uint square) { return table.start + square; }

ALWAYS_INLINE uint word_of_row(MaskTable table, uint square, uint row) {
  return table.start + 2 * squares_in(table) + square * SQUARE + row;
}

#ifdef PACKS_MASK

// A group makes one square. A work-item reads the column of one key, and then transposes the row of one query.
__kernel __attribute__((reqd_work_group_size(SQUARE, 1, 1))) void pack_mask(
    __global const float *mask, __global ulong *words, MaskTable table, uint keys, uint queries, uint offset,
    uint query_stride, uint head_stride, uint batch_stride, uint key_stride) {
  LOCAL ulong columns[SQUARE];
  const uint item = get_local_id(0), key_block = get_group_id(0) % table.key_blocks;
  const uint query_block = get_group_id(0) / table.key_blocks % table.query_blocks;
  const uint layer = get_group_id(0) / table.key_blocks / table.query_blocks;
  const uint head = layer % table.heads, batch = layer / table.heads;
  // What lies past an edge repeats the edge. No sweep goes there.
  const uint key = min(key_block * SQUARE + item, keys - 1);
  const uint first = offset + head * head_stride + batch * batch_stride + key * key_stride;
  FOLLOW_EARLIER_KERNELS
  ulong column = 0;
  _Pragma("unroll 16") for (uint i = 0; i < SQUARE; ++i) {
    column |= (ulong)(mask[first + min(query_block * SQUARE + i, queries - 1) * query_stride] != 0) << i;
  }
  columns[item] = column;
  barrier(CLK_LOCAL_MEM_FENCE);
  ulong row = 0, seen_keys = 0, seeing_queries = 0;
  _Pragma("unroll 16") for (uint i = 0; i < SQUARE; ++i) {
    row |= (columns[i] >> item & 1) << i;
    seen_keys |= (ulong)(columns[i] != 0) << i;
    seeing_queries |= columns[i];
  }
  const uint for_queries = square_number(table, false, head, batch, query_block, key_block);
  const uint for_keys = square_number(table, true, head, batch, key_block, query_block);
  words[word_of_row(table, for_queries, item)] = row;
  words[word_of_row(table, for_keys, item)] = column;
  if (item > 0) return;
  words[word_of_square(table, for_queries)] = seen_keys;
  words[word_of_square(table, for_keys)] = seeing_queries;
}

#endif
