// The second kernel of split-K: adds the partial sums and applies the epilogue. `sharers` work-items, a power of two,
// share each sum, so that a small result with many splits still fills the device.

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void finish_product(__global float *partials, uint size,
                                                                                uint splits, uint sharers,
                                                                                EPILOGUE_PARAMETERS) {
  LOCAL Sums shares[ITEMS];
  SHARE_BUFFERS
  const uint item = get_local_id(0), width = ITEMS / sharers, index = get_group_id(0) * width + (item & (width - 1));
  const bool inside = index < size / RESULT_VECTOR;
  const uint position = index * RESULT_VECTOR;
  FOLLOW_EARLIER_KERNELS
  LOADED loaded;
  if (inside && item < width) LOAD_EPILOGUE(position, loaded);
  shares[item] = add_splits(partials + position, size, item / width, sharers, inside ? splits : 0);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (inside && item < width) {
    Sums sum = shares[item];
    for (uint i = 1; i < sharers; ++i) sum += shares[item + i * width];
    FINISH_EPILOGUE(position, sum, loaded);
  }
}
