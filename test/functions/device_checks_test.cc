// Bad values that only the device can see make the next read, wait or save throw.
#include <filesystem>
#include <thread>

#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(DeviceChecks);

/// These numbers, as the result of a kernel, so that the host knows nothing of them.
Tensor computed(const Shape &shape, const Floats &numbers) { return -tensor(shape, numbers) * -1; }
Tensor computed_ids(const Shape &shape, const Floats &ids) { return F::cast(computed(shape, ids), ElementType::U32); }

/// The scores are equal, so this is the mean of the positions, from 1, that the mask shows.
Tensor attend(const Tensor &mask) {
  const u32 keys = mask.shape()[0];
  return F::attention(F::ones<Tensor>({}), F::zeros<Tensor>({1, keys}), tensor({1, keys}, counting(keys)), {}, mask);
}

TEST_P(DeviceChecks, RefuseIndicesOutOfRange) {
  const Tensor x = tensor({3}, {1, 2, 4});
  const Tensors kinds{F::input_ids<Tensor>({3}, {0, 7, 2}), computed_ids({3}, {0, 7, 2}), tensor({3}, {0, 7, 2}),
                      computed({3}, {0, 7, 2}), F::input_bytes<Tensor>({3}, {0, 7, 2})};
  for (const Tensor &ids : kinds) {
    EXPECT_ERROR(F::gather(x, ids, 0).to_vector(), "gather: indices must be at least 0 and below 3, got 7");
    EXPECT_ERROR(F::scatter_add(x, ids, 0, 7).to_vector(),
                 "scatter_add: indices must be at least 0 and below 7, got 7");
    EXPECT_ERROR(F::one_hot(ids, 1, 5).to_vector(), "one_hot: indices must be at least 0 and below 5, got 7");
    EXPECT_TRUE(near(F::scatter_add(x, ids, 0, 8), {1, 0, 4, 0, 0, 0, 0, 2}));
  }
  for (const float bad : {-1.f, NOT_A_NUMBER, INF, -INF}) {
    EXPECT_ERROR(F::gather(x, tensor({2}, {1, bad}), 0).to_vector(), "gather: indices must be");
    EXPECT_ERROR(F::gather(x, computed_ids({2}, {1, bad}), 0).to_vector(), "gather: indices must be");
  }
  EXPECT_ERROR(F::embedding(tensor({1, 3}, {1, 2, 4}), kinds[0]).to_vector(), "embedding: indices must be");
  EXPECT_ERROR(F::gather(x, F::argmax(tensor({5}, counting(5)), 0), 0).to_vector(), "below 3, got 4");
  EXPECT_ERROR(F::gather(x, F::topk(tensor({5}, counting(5)), 1, 0).indices, 0).to_vector(), "below 3, got 4");
}

TEST_P(DeviceChecks, RefuseLabelsThatAreNoClassUnlessTheyAreIgnored) {
  const Tensor logits = F::zeros<Tensor>({4, 3}), labels = computed_ids({1, 3}, {1, 9, 3});
  EXPECT_ERROR(F::softmax_cross_entropy(logits, labels, 0).to_vector(), "softmax_cross_entropy: indices must be");
  EXPECT_ERROR(F::cross_entropy(logits, labels, 0).to_float(), "cross_entropy: labels must be below 4, got 9");
  EXPECT_ERROR(F::cross_entropy(logits, labels, 0, {.ignored = 8}).to_float(), "got 9");
  EXPECT_TRUE(
      near(F::cross_entropy(logits, labels, 0, {.class_weights = {1, 2, 3, 4}, .ignored = 9}), {std::log(4.f)}));
}

TEST_P(DeviceChecks, RefuseToSampleFromWhatIsNoDistribution) {
  for (const Floats &logits : {Floats{1, NOT_A_NUMBER, 2}, Floats{-INF, -INF, -INF}, Floats{0, INF, INF}}) {
    for (const F::random::SamplingOptions options : {F::random::SamplingOptions{}, {0}, {0.5f, 2, 0.9f}}) {
      const Tensor id = F::random::categorical(tensor({3}, logits), 0, options);
      EXPECT_ERROR(id.to_ids(), "random::categorical: the logits must hold no NaN");
      EXPECT_EQ(id.to_ids(), Ids{~u32{0}});
    }
  }
  EXPECT_EQ(F::random::categorical(tensor({3}, {-INF, 5, -INF}), 0).to_ids(), Ids{1});
}

TEST_P(DeviceChecks, RefuseMasksThatHoldOtherNumbersThan0And1OrOnlyZeros) {
  for (const auto make : {tensor, computed}) {
    EXPECT_FLOAT_EQ(attend(make({3}, {1, 1, 0})).to_float(), 1.5);
    for (const float bad : {-INF, -1e4f, -100.f, -1.f, 0.5f, 2.f, NOT_A_NUMBER}) {
      EXPECT_ERROR(attend(make({3}, {0, 1, bad})).to_float(), "attention: a mask must be 1 where a key is seen");
    }
    EXPECT_ERROR(attend(make({3}, {0, 0, -100})).to_float(), "got -100; for an additive mask");
    EXPECT_ERROR(attend(make({3}, {0, 0, 0})).to_float(), "got all zeros");
    EXPECT_TRUE(near(attend(make(Shape({2}, 2), {0, 0, 0, 1})), {0, 2}));
  }
  Floats long_mask(5003, 0);
  long_mask.back() = -INF;
  EXPECT_ERROR(attend(tensor({5003}, long_mask)).to_float(), "got -inf");
  long_mask.resize(5120, 1);  // This one is checked in two stages.
  EXPECT_ERROR(attend(tensor({5120}, long_mask)).to_float(), "got -inf");
  EXPECT_ERROR(attend(F::constant<Tensor>({3}, -1e9f)).to_float(), "additive");
  EXPECT_ERROR(attend(F::cast(tensor({3}, {0, 0, -1e4}), ElementType::BF16)).to_float(), "additive");
}

TEST_P(DeviceChecks, ReportTheFirstFailureOnceThoughItsResultIsNeverRead) {
  const TemporaryFolder folder;
  const Parameter unrelated({}, {5});
  const std::vector<std::function<void()>> reads{[&] { unrelated.value().to_float(); }, [&] { device().wait(); },
                                                 [&] { unrelated.save(folder / "saved"); }};
  for (const auto &read : reads) {
    Parameter table({1, 3}, {1, 2, 4});
    for (const float id : {0.f, 1.f, 6.f, 2.f, 8.f, 0.f}) {
      graph().clear();
      F::embedding(F::parameter<Node>(table), F::input<Node>(computed_ids({}, {id}))).backward();
    }
    EXPECT_ERROR(read(), "embedding: indices must be at least 0 and below 3, got 6");
    EXPECT_FALSE(std::filesystem::exists(folder / "saved"));
    EXPECT_TRUE(near(table.gradient(), {2, 1, 1}));
  }
}

TEST_P(DeviceChecks, ABadLabelLeavesNoTraceInAGradient) {
  Parameter logits({2, 2}, Floats(4));
  F::softmax_cross_entropy(F::parameter<Node>(logits), F::input_ids<Node>({1, 2}, {2, 0}), 0).backward();
  EXPECT_ERROR(device().wait(), "below 2, got 2");
  EXPECT_TRUE(near(logits.gradient(), {0, 0, -0.5, 0.5}));
}

TEST_P(DeviceChecks, CostNoLaunchWhereTheBoundOfTheIdsIsKnown) {
  const Tensor table = tensor({1, 3}, {1, 2, 4}), scores = tensor({3}, {0, 9, 1});
  const auto launches = [&](u32 classes) {
    const Tensor best = F::argmax(F::pad(scores, 0, 0, classes - 3), 0);
    device().wait();
    const std::uint64_t before = device().statistics().launches;
    EXPECT_TRUE(near(F::embedding(table, best), {2}));
    return device().statistics().launches - before;
  };
  EXPECT_LT(launches(3), launches(4));
}

TEST_P(DeviceChecks, AThreadHearsOnlyOfFailuresBehindWhatItReads) {
  const Tensor x = computed({3}, {1, 2, 4});
  device().wait();
  const Tensor bad = F::gather(x, computed_ids({}, {3}), 0);
  std::thread([&] {
    EXPECT_TRUE(near(x + 1, {2, 3, 5}));
    EXPECT_ERROR((bad + 1).to_float(), "gather: indices must be");
  }).join();
  EXPECT_ERROR(x.to_vector(), "gather: indices must be");
  EXPECT_NO_THROW(device().wait());
}

TEST_P(DeviceChecks, ScoresThatHoldNanAreNoHits) {
  nn::Meter accuracy;
  accuracy.add_hits(tensor(Shape({2}, 4), {NOT_A_NUMBER, NOT_A_NUMBER, 1, NOT_A_NUMBER, 3, 1, 1, 3}), {0, 1, 0, 0});
  EXPECT_DOUBLE_EQ(accuracy.mean(), 0.25);
}

TEST_P(DeviceChecks, NegativeDimsAreRefusedOnTheHost) {
  const Tensor x = tensor({3}, {1, 3, 2});
  const auto last = static_cast<u32>(-1);
  EXPECT_ERROR(x.argmax(last), "argmax: dim must be below 8 and not negative, got -1");
  EXPECT_ERROR(node({3}, {1, 3, 2}).argmin(last), "argmin: dim");
  EXPECT_ERROR(F::flip(x, last), "flip: dim");
  EXPECT_ERROR(F::slice(x, last, 0, 1), "slice: dim");
  EXPECT_ERROR(F::split(x, last, 1), "split: dim");
  EXPECT_ERROR(F::softmax(x, last - 1), "got -2");
  EXPECT_ERROR(F::permute_dims(x, {last}), "permute_dims: dim");
  EXPECT_ERROR(x.shape()[last], "Shape: dim");
  EXPECT_ERROR(x.shape().lower_volume(last), "Shape: dim");
}

}  // namespace
}  // namespace primitiv::test
