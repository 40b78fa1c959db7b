// Runs the shared cases of attention on the Eigen device.
#include "test/devices/attention_cases.h"

namespace primitiv::test {
namespace {

TEST(EigenAttention, AgreesWithNaive) {
  for (AttentionCase c : attention_cases()) {
    c.batch = c.mask.has_batch() || !c.packed_lengths.empty() ? c.batch : 4;  // Or the longer ones would be composed.
    for (const Precision precision : {Precision::FP32, Precision::BF16})
      expect_attention_like_naive(shared_device("eigen"), c, precision);
  }
}

}  // namespace
}  // namespace primitiv::test
