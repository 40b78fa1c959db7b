// Attention's two products on Hopper's tensor cores, in 16 bits and blocks of 64 x 64; see attention/tiles.cl.

#define TEAM_ROWS 64
#define RESULT_COLUMN COLUMN
#define IS_ASYNCHRONOUS 1
#define AWAIT(results, count) \
  AWAIT_PRODUCTS(0);          \
  UNROLLED for (uint i = 0; i < count; ++i) PIN(results[i])

#define EIGHT(as, x) as((x)[0]), as((x)[1]), as((x)[2]), as((x)[3]), as((x)[4]), as((x)[5]), as((x)[6]), as((x)[7])
#define BLOCK(as, x) EIGHT(as, x), EIGHT(as, x + 8), EIGHT(as, x + 16), EIGHT(as, x + 24)
#define MULTIPLY_BLOCK                                                                                       \
  HOPPER "wgmma.mma_async.sync.aligned.m64n64k16.f32." TYPE_NAME "." TYPE_NAME                               \
         " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, " \
         "%21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "

ALWAYS_INLINE void score(float *s, __local const uchar *own, __local const uchar *tile, uint width) {
  BEGIN_PRODUCTS();
  UNROLLED for (uint k = 0; k < width; k += 16) {
    const ulong a = descriptor(own + (k / LINE * ROWS + WARP / 4 * 64) * 128, true, k % LINE / 16);
    UNROLLED for (uint row = 0; row < TILE; row += 64) {
      const ulong b = descriptor(tile + (k / LINE * TILE + row) * 128, true, k % LINE / 16);
      if (k == 0) asm volatile(MULTIPLY_BLOCK "%32, %33, 0, 1, 1, 0, 0;" : BLOCK("=f", s + row / 2) : "l"(a), "l"(b));
      if (k != 0) asm volatile(MULTIPLY_BLOCK "%32, %33, 1, 1, 1, 0, 0;" : BLOCK("+f", s + row / 2) : "l"(a), "l"(b));
    }
  }
  END_PRODUCTS();
}

ALWAYS_INLINE void accumulate(float *sums, const float *p, __local const uchar *tile, uint columns, __local float *scratch) {
  uint pairs[SCORES / 2];
  UNROLLED for (uint i = 0; i < SCORES / 2; ++i) {
    pairs[i] = narrow_pair(p[2 * i], p[2 * i + 1]);
    asm volatile("" : "+r"(pairs[i]));
  }
  UNROLLED for (uint i = 0; i < columns / 2; ++i) PIN(sums[i]);
  BEGIN_PRODUCTS();
  UNROLLED for (uint step = 0; step < TILE / 16; ++step) {
    const uint *const a = pairs + 4 * step;
    UNROLLED for (uint column = 0; column < columns; column += 64) {
      asm volatile(MULTIPLY_BLOCK "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
                   : BLOCK("+f", sums + column / 2)
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor(tile + column / 64 * TILE * 128, false, step)));
    }
  }
  END_PRODUCTS();
}
