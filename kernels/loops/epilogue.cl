// The skeleton of a product's epilogue, which the product kernel calls for each position of its result. Loading is a
// separate function, so that the loads of several positions can be in flight before any of them is stored.
//
// Declares: Loaded1 Loaded4 load1 load4 finish1 finish4 prefetch_loads

#define ARG(i) args.at[i]
#define EPILOGUE_PARAMETERS BUFFER_PARAMETERS, Args args
#define LOAD(width)                                                   \
  typedef struct {                                                    \
    float at[LOADED_FLOATS##width > 0 ? LOADED_FLOATS##width : 1];    \
  } Loaded##width;                                                    \
  ALWAYS_INLINE void load##width(uint i, Loaded##width *loaded, EPILOGUE_PARAMETERS)
#define FINISH(width, type) \
  ALWAYS_INLINE void finish##width(uint i, type product, const Loaded##width *loaded, EPILOGUE_PARAMETERS)

/* BODY */
