// The second kernel of split-K: adds the partial sums and applies the epilogue. `sharers` invocations, a power of two,
// share each sum, so that a small result with many splits still fills the device.

shared SUMS shares[ITEMS];

void main() {
  uint count = ARG(OWN_ARGS), splits = ARG(OWN_ARGS + 1), sharers = ARG(OWN_ARGS + 2);
  uint item = get_local_id(0), width = ITEMS / sharers, index = get_group_id(0) * width + (item & (width - 1u));
  SUMS sum = SUMS(0.0);
  for (uint split = item / width; split < splits && index < count; split += sharers) sum += partials[split * count + index];
  shares[item] = sum;
  sync_group();
  if (index >= count || item >= width) return;
  for (uint i = 1u; i < sharers; ++i) sum += shares[item + i * width];
  finish(index * RESULT_VECTOR, sum);
}
