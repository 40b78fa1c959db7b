// The parameters of every product kernel, and its calls of the epilogue. The epilogue takes RESULT_VECTOR (1 or 4)
// floats at a time.

#if RESULT_VECTOR == 4
typedef float4 Sums;
#define OF_WIDTH(name) name##4
#else
typedef float Sums;
#define OF_WIDTH(name) name##1
#endif
#define LOADED OF_WIDTH(Loaded)
// If the first scalar argument is 0, the kernel skips the epilogue and stores its sums in place of the first split.
// That lets the host verify exactly the kernel that it will use.
#define HAS_EPILOGUE (ARG(0) != 0)
#define LOAD_EPILOGUE(position, loaded) \
  if (HAS_EPILOGUE) OF_WIDTH(load)(position, &(loaded), BUFFER_ARGUMENTS, args)
#define FINISH_EPILOGUE(position, sums, loaded)                                          \
  if (HAS_EPILOGUE) OF_WIDTH(finish)(position, sums, &(loaded), BUFFER_ARGUMENTS, args); \
  else *(__global Sums *)(partials + position) = sums

// Several steps of one geometry run as a batch. Each step after the first has its own parameters in OTHER_OPERANDS, and
// the statement CHOOSE_OPERANDS selects those of the group's step.
#define OPERANDS_OF(step) __global const a_Element *a_of##step, __global const b_Element *b_of##step, uint2 starts##step,
#define CHOOSE_IF(step)              \
  if (work.batch == step) {          \
    a = a_of##step ? a_of##step : a; \
    b = b_of##step ? b_of##step : b; \
    work.a_start = starts##step.x;   \
    work.b_start = starts##step.y;   \
  }
#define PRODUCT_PARAMETERS                                                                                           \
  __global const a_Element *a, __global const b_Element *b, OTHER_OPERANDS ENDS_PARAMETER __global float *partials, \
      __global uint *arrivals, Geometry geometry

// Adds the splits first, first + step, ... below `splits`. Eight loads are in flight at a time.
ALWAYS_INLINE Sums add_splits(__global const float *partials, uint size, uint first, uint step, uint splits) {
  Sums sum = 0;
  ROLLED for (uint split = first; split < splits; split += 8 * step) {
    Sums loaded[8];
    UNROLLED for (uint i = 0; i < 8; ++i) {
      loaded[i] = 0;
      if (split + i * step < splits) loaded[i] = *(__global const Sums *)(partials + (split + i * step) * size);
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
