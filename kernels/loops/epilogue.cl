// A fused loop that finishes a product: the product's kernel calls it for each position of its result. Its loads come
// apart from the rest, so that those of several positions can be in flight while none has yet been stored.
//
// Declares: Loaded1 Loaded4 load1 load4 finish1 finish4 prefetch_loads

#define WORD(i) words.at[i]
#define EPILOGUE_PARAMETERS BUFFER_PARAMETERS, Words words
#define LOAD(width)                                                   \
  typedef struct {                                                    \
    float at[LOADED_FLOATS##width > 0 ? LOADED_FLOATS##width : 1];    \
  } Loaded##width;                                                    \
  ALWAYS_INLINE void load##width(uint i, Loaded##width *loaded, EPILOGUE_PARAMETERS)
#define FINISH(width, type) \
  ALWAYS_INLINE void finish##width(uint i, type product, const Loaded##width *loaded, EPILOGUE_PARAMETERS)

/* BODY */
