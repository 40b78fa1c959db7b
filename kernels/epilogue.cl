// A fused loop that finishes a product: the product's kernel calls it for each position of its result.

#define EPILOGUE_PARAMETERS BUFFER_PARAMETERS, Words words
#define EPILOGUE1(position, value) finish1(position, value, BUFFER_ARGUMENTS, words)
#define EPILOGUE4(position, values) finish4(position, values, BUFFER_ARGUMENTS, words)
#define FINISH(width, type) \
  static inline __attribute__((always_inline)) void finish##width(uint i, type product, EPILOGUE_PARAMETERS)

/* BODY */
