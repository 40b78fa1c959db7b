// Adds the stored parts of a product and applies the epilogue. Each sum is shared among `sharers` invocations, a power
// of two, so that a small result with many parts still fills the device.

shared SUMS shares[ITEMS];

void main() {
  uint count = WORD(OWN_WORDS), parts = WORD(OWN_WORDS + 1), sharers = WORD(OWN_WORDS + 2);
  uint item = get_local_id(0), width = ITEMS / sharers, index = get_group_id(0) * width + (item & (width - 1u));
  SUMS sum = SUMS(0.0);
  for (uint part = item / width; part < parts && index < count; part += sharers) sum += partials[part * count + index];
  shares[item] = sum;
  meet();
  if (index >= count || item >= width) return;
  for (uint i = 1u; i < sharers; ++i) sum += shares[item + i * width];
  finish(index * RESULT_VECTOR, sum);
}
