// The start of every product kernel. Results are finished RESULT_VECTOR (1 or 4) floats at a time.

#if RESULT_VECTOR == 4
typedef float4 Sums;
#define OF_WIDTH(name) name##4
#else
typedef float Sums;
#define OF_WIDTH(name) name##1
#endif
#define LOADED OF_WIDTH(Loaded)
// If the first word is 0, the sums replace the first part and the epilogue is skipped. So the host can verify the very
// kernel that it will use.
#define HAS_EPILOGUE (WORD(0) != 0)
#define LOAD_EPILOGUE(position, loaded) \
  if (HAS_EPILOGUE) OF_WIDTH(load)(position, &(loaded), BUFFER_ARGUMENTS, words)
#define FINISH_EPILOGUE(position, sums, loaded)                                           \
  if (HAS_EPILOGUE) OF_WIDTH(finish)(position, sums, &(loaded), BUFFER_ARGUMENTS, words); \
  else *(__global Sums *)(partials + position) = sums

// Several steps of one geometry run as a batch. Each after the first has parameters of its own, OTHER_OPERANDS, which the
// statement CHOOSE_OPERANDS puts in the place of the first one's.
#define OPERANDS_OF(step) __global const a_Element *a_of##step, __global const b_Element *b_of##step, uint2 starts##step,
#define CHOOSE_IF(step)              \
  if (share.batch == step) {         \
    a = a_of##step ? a_of##step : a; \
    b = b_of##step ? b_of##step : b; \
    share.a_start = starts##step.x;  \
    share.b_start = starts##step.y;  \
  }
#define PRODUCT_PARAMETERS                                                                          \
  __global const a_Element *a, __global const b_Element *b, OTHER_OPERANDS __global float *partials, \
      __global uint *arrivals, Geometry geometry

// Adds the parts first, first + step, ... below `parts`. Eight loads are in flight at a time.
ALWAYS_INLINE Sums add_parts(__global const float *partials, uint size, uint first, uint step, uint parts) {
  Sums sum = 0;
  ROLLED for (uint part = first; part < parts; part += 8 * step) {
    Sums loaded[8];
    UNROLLED for (uint i = 0; i < 8; ++i) {
      loaded[i] = 0;
      if (part + i * step < parts) loaded[i] = *(__global const Sums *)(partials + (part + i * step) * size);
    }
    UNROLLED for (uint i = 0; i < 8; ++i) sum += loaded[i];
  }
  return sum;
}

// One aligned read of four floats.
ALWAYS_INLINE void unpack(__local const float *from, float *to) {
  const float4 four = *(__local const float4 *)from;
  to[0] = four.x;
  to[1] = four.y;
  to[2] = four.z;
  to[3] = four.w;
}
