// Which pairs of a query and a key meet, by the window, the packing and the mask. What one own row sees of a tile is a
// word with a bit for each of the tile's rows. Tiles in which the mask shows nothing are skipped.

#define TILE_BITS (ALL_BITS >> (64 - TILE))

// The buffers that hide pairs.
typedef struct {
  __global const float *mask, *packing;
  __global const ulong *words;  // See attention/mask_bits.cl.
} Hiders;

ALWAYS_INLINE ulong bits_from(int first) { return first >= 64 ? 0 : ALL_BITS << max(first, 0); }

// Of the current tile's rows, those from `begin` up to `end`.
ALWAYS_INLINE ulong rows_between(const Work *work, int begin, int end) {
  return bits_from(begin - work->start) & ~bits_from(end - work->start);
}

// For a mask that differs along one side only, so that one of its strides is 0.
ALWAYS_INLINE bool is_row_shown(const Sizes *g, const Work *work, Hiders hiders, int row, int end) {
  return row < end && hiders.mask[start_of(g->mask, work->head, work->batch) + row * (g->mask.position + g->mask.key)] != 0;
}

// The same for up to 64 rows. A whole warp must call it.
ALWAYS_INLINE ulong shown_rows(const Sizes *g, const Work *work, Hiders hiders, int first, uint count, int end) {
  ulong bits = 0;
#if HAS_PTX
  bool is_shown[2];
  UNROLLED for (uint i = 0; i < count; i += 32) is_shown[i / 32] = is_row_shown(g, work, hiders, first + i + LANE, end);
  UNROLLED for (uint i = 0; i < count; i += 32) bits |= (ulong)ballot(is_shown[i / 32]) << i;
  bits &= ALL_BITS >> (64 - count);
#else
  ROLLED for (uint i = 0; i < count; ++i) bits |= (ulong)is_row_shown(g, work, hiders, first + i, end) << i;
#endif
  return bits;
}

ALWAYS_INLINE uint current_square(const Sizes *g, const Work *work) {
  return square_number(g->table, PART == KEY_GRADIENT, work->head, work->batch, (uint)work->first / SQUARE,
                       (uint)work->start / SQUARE);
}

// The current tile's part of a word of its square.
ALWAYS_INLINE ulong part_for_tile(const Work *work, ulong word) {
  return TILE == SQUARE ? word : word >> (uint)work->start % SQUARE & TILE_BITS;
}

// A work-item keeps one bit for each of its scores.
#define SCORE_BIT(i) (1u << (SIDE(i) * 16 + (i) / 4 * 2 + (i) % 2))
#define SCORES_OF_ROW ((1u << SCORES / 2) - 1)
#define ALL_SCORES (SCORES_OF_ROW * 0x10001u)

// Picks those bits from the word of one of the work-item's two rows.
ALWAYS_INLINE uint score_bits(ulong word, uint side) {
  const uint low = (uint)word >> OTHER_ROW(0) & 0xffu, high = (uint)(word >> 32) >> OTHER_ROW(0) & 0xffu;
  return ((low | high << 8) & SCORES_OF_ROW) << 16 * side;
}

// For a mask along the own side, at the first tile of a head. Returns whether it shows any of the group's rows.
ALWAYS_INLINE bool read_own_mask(const Sizes *g, Work *work, Hiders hiders) {
  work->own_shown = 0;
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const bool is_shown = is_row_shown(g, work, hiders, work->first + OWN_ROW(side), g->own_count);
    if (is_shown) work->own_shown |= SCORES_OF_ROW << 16 * side;
  }
  ulong rows = 0;
  UNROLLED for (uint row = 0; row < ROWS; row += 64) {
    rows |= shown_rows(g, work, hiders, work->first + row, LEAST(ROWS, 64), g->own_count);
  }
  return rows != 0;
}

// Moves on while the current tile is hidden, and notes which of its rows are seen.
ALWAYS_INLINE void find_tile(const Sizes *g, Work *work, Hiders hiders) {
  work->seen = ALL_BITS;
#if MASK_ON == OWN_SIDE
  ROLLED for (; work->start <= work->begin && has_tile(g, work); step_on(work)) {
    if (read_own_mask(g, work, hiders)) break;
    work->start = work->end;
  }
#elif HAS_MASK
  ROLLED for (; has_tile(g, work); step_on(work)) {
    work->seen = MASK_ON == PAIRS ? part_for_tile(work, hiders.words[word_of_square(g->table, current_square(g, work))])
                                  : shown_rows(g, work, hiders, work->start, TILE, work->end);
    if (work->seen != 0) break;
  }
#endif
  if (TILE_ALIGNMENT > 1) work->seen &= ALL_BITS << max(work->begin - work->start, 0) % 64;
}

// The scores that neither the mask nor the packing hides.
ALWAYS_INLINE uint shown_scores(const Sizes *g, const Work *work, Hiders hiders) {
  if (!HAS_MASK && !IS_PACKED) return ALL_SCORES;
  uint shown = 0;
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const int own = work->first + OWN_ROW(side);
    ulong word = MASK_ON == OTHER_SIDE ? work->seen : ALL_BITS;
    if (MASK_ON == PAIRS) {
      word = part_for_tile(work, hiders.words[word_of_row(g->table, current_square(g, work), (uint)own % SQUARE)]);
    }
    if (IS_PACKED) {
      word &= rows_between(work, sequence_bound(g, work, hiders.packing, own, 0),
                           sequence_bound(g, work, hiders.packing, own, 1));
    }
    shown |= score_bits(word, side);
  }
  return MASK_ON == OWN_SIDE ? shown & work->own_shown : shown;
}

// Whether the window hides all of the tile from the rows from `team` on, which a tensor core takes together. The next
// function tells whether it hides none.
ALWAYS_INLINE bool meets_none(const Sizes *g, const Work *work, int team) {
  return (work->start + TILE <= team + g->low) | (work->start >= team + TEAM_ROWS + g->high) | (team >= g->own_count);
}

ALWAYS_INLINE bool meets_all(const Sizes *g, const Work *work, int team) {
  const int start = work->start;
  return (start >= team + TEAM_ROWS - 1 + g->low) & (start + TILE - 1 <= team + g->high) & (start + TILE <= work->end);
}

// The scores that are not `shown`, or that lie outside the window or past the end of the sweep.
ALWAYS_INLINE uint hidden_scores(const Sizes *g, const Work *work, int team, uint shown) {
  if (meets_all(g, work, team)) return ~shown & ALL_SCORES;
  uint inside = 0;
  UNROLLED for (uint side = 0; side < 2; ++side) {
    const int own = work->first + OWN_ROW(side);
    inside |= score_bits(rows_between(work, own + g->low, min(own + g->high + 1, work->end)), side);
  }
  return ~(shown & inside) & ALL_SCORES;
}

ALWAYS_INLINE void replace_hidden(float *x, uint hidden, float replacement) {
  if (hidden == 0) return;
  UNROLLED for (uint i = 0; i < SCORES; ++i) x[i] = (hidden & SCORE_BIT(i)) != 0 ? replacement : x[i];
}
