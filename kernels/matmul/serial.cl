// The product kernel for CPU drivers: a group is one work-item, and uses no local memory. It packs A into panels of 16
// rows, and multiplies each by WORK_N columns of B at a time, in vector registers.

#define PANELS (TILE_M / 16)

typedef union {
  float16 vector;
  float floats[16];
} Sixteen;

ALWAYS_INLINE float b_element(const Geometry *g, __global const b_Element *b, Place outer, Place k) {
  // A matrix's offsets do not wrap around, so the first addition can leave the loop over k.
  if (FORM != PATCHES_AS_B) return b_widen((b + outer.offset)[k.offset]);
  return b_exists(g, outer, k) ? b_widen(b[outer.offset + k.offset]) : 0;
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void product(KERNEL_PARAMETERS) {
  const Geometry *const g = &geometry;
  WorkTile work = work_tile_of_group(g);
  CHOOSE_OPERANDS
  FIND_RANGE(work)
  const uint rows = min((uint)TILE_M, g->m - work.row), columns = min((uint)TILE_N, work.column_end - work.column);
  a += work.a_start;
  b += work.b_start;

  Sixteen sums[TILE_N][PANELS], panels[PANELS][TILE_K];
  Place a_places[TILE_K], b_places[TILE_K];
  for (uint k_begin = work.k_begin, depth; k_begin < work.k_end; k_begin += depth) {
    depth = min((uint)TILE_K, work.k_end - k_begin);
    ROLLED for (uint k = 0; k < depth; ++k) {
      a_places[k] = a_k_place(g, k_begin + k);
      b_places[k] = b_k_place(g, k_begin + k);
    }

    // Whole panels of consecutive rows are copied as vectors.
    const uint copied = !HAS_IMAGES && !a_NARROW && g->a.outer_stride == 1 ? rows / 16 : 0;
#if !a_NARROW
    ROLLED for (uint k = 0; k < depth; ++k) {
      ROLLED for (uint p = 0; p < copied; ++p) panels[p][k].vector = vload16(p, a + (work.row + a_places[k].offset));
    }
#endif
    ROLLED for (uint i = copied * 16; i < (rows + 15) / 16 * 16; ++i) {
      const Place outer = a_outer_place(g, work.row + i, 1);
      ROLLED for (uint k = 0; k < depth; ++k) {
        panels[i / 16][k].floats[i % 16] =
            a_exists(g, outer, a_places[k]) ? a_widen(a[outer.offset + a_places[k].offset]) : 0;
      }
    }

    ROLLED for (uint first = 0; first < columns; first += WORK_N) {
      Place b_columns[WORK_N];
      UNROLLED for (uint j = 0; j < WORK_N; ++j) b_columns[j] = b_outer_place(g, work.column + first + j, 1);
      ROLLED for (uint p = 0; p * 16 < rows; ++p) {
        float16 block[WORK_N];
        UNROLLED for (uint j = 0; j < WORK_N; ++j) block[j] = 0;
        ROLLED for (uint k = 0; k < depth; ++k) {
#pragma OPENCL FP_CONTRACT ON
          UNROLLED for (uint j = 0; j < WORK_N; ++j) block[j] += panels[p][k].vector * b_element(g, b, b_columns[j], b_places[k]);
        }
        UNROLLED for (uint j = 0; j < WORK_N; ++j) {
          sums[first + j][p].vector = k_begin == work.k_begin ? block[j] : sums[first + j][p].vector + block[j];
        }
      }
    }
  }

#if SPLIT_K_MODE != SPLIT_K_PARALLEL
  SHARE_BUFFERS
#endif
  ROLLED for (uint j = 0; j < columns; ++j) {
    ROLLED for (uint i = 0; i < rows; ++i) {
      const uint position = result_position(g, work.row + i, work.column + j, work.batch);
      const float sum = work.k_begin < work.k_end ? sums[j][i / 16].floats[i % 16] : 0;
#if SPLIT_K_MODE == SPLIT_K_NONE
      LOADED loaded;
      LOAD_EPILOGUE(position, loaded);
      FINISH_EPILOGUE(position, sum, loaded);
#else
      partials[work.split * g->size + position] = sum;
#endif
    }
  }
}
