// Moves one operand's tiles to shared memory. The host includes this file for each operand, and turns OPERAND(x) into
// a_x or b_x. A tile is TILE_K lines of EXTENT floats, and moves in chunks of four along a line. Chunks wait in
// registers while the tile before them is multiplied.

const uint OPERAND(FOURS) = OPERAND(EXTENT) / 4u;
const uint OPERAND(LINE) = OPERAND(FOURS) + 1u;  // Padding spreads the lines over the banks.
const uint OPERAND(MOVES) = (OPERAND(FOURS) * TILE_K - 1u) / ITEMS + 1u;

Place OPERAND(places)[4u * OPERAND(MOVES)];
vec4 OPERAND(held)[OPERAND(MOVES)];

// Which four of which line this invocation moves. Neighbours read neighbouring floats.
uvec2 OPERAND(chunk)(uint move) {
  uint item = get_local_id(0);
  if (OPERAND(ALONG_K) == 1) return uvec2(item / TILE_K + move * (ITEMS / TILE_K), item % TILE_K);
  return uvec2(item % OPERAND(FOURS), item / OPERAND(FOURS) + move * (ITEMS / OPERAND(FOURS)));
}

bool OPERAND(takes_part)() {
  uvec2 chunk = OPERAND(chunk)(0u);
  return OPERAND(FOURS) * TILE_K >= ITEMS || (chunk.x < OPERAND(FOURS) && chunk.y < TILE_K);
}

void OPERAND(begin)(uint start, uint first) {
  for (uint i = 0u; i < 4u * OPERAND(MOVES); ++i) {
    uint outer = first + 4u * OPERAND(chunk)(i / 4u).x + i % 4u;
    OPERAND(places)[i] = OPERAND(outer_place)(g, outer, OPERAND(VECTOR) == 1 ? 4u : 1u);
    OPERAND(places)[i].offset += start;
  }
}

#if OPERAND(VECTOR) == 0
float OPERAND(element)(Place outer, Place k) {
  return OPERAND(exists)(g, outer, k) ? OPERAND(read)(outer.offset + k.offset) : 0.0;
}
#endif

// What lies at or past `k_end`, or outside an image, is zero.
void OPERAND(fetch)(uint k_begin, uint k_end) {
  for (uint move = 0u; move < OPERAND(MOVES); ++move) {
    uint k = k_begin + OPERAND(chunk)(move).y, i = 4u * move;
    Place line = OPERAND(k_place)(g, k);
    OPERAND(held)[move] = vec4(0.0);
    if (k < k_end && OPERAND(takes_part)()) {
#if OPERAND(VECTOR) == 1
      OPERAND(held)[move] = LOAD4(OPERAND(data), OPERAND(places)[i].offset + line.offset);
#else
      OPERAND(held)[move] =
          vec4(OPERAND(element)(OPERAND(places)[i], line), OPERAND(element)(OPERAND(places)[i + 1u], line),
               OPERAND(element)(OPERAND(places)[i + 2u], line), OPERAND(element)(OPERAND(places)[i + 3u], line));
#endif
    }
  }
}

void OPERAND(deliver)(uint tile) {
  for (uint move = 0u; move < OPERAND(MOVES); ++move) {
    uvec2 chunk = OPERAND(chunk)(move);
    if (OPERAND(takes_part)()) memory[tile + chunk.y * OPERAND(LINE) + chunk.x] = OPERAND(held)[move];
  }
}
