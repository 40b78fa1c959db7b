// Batching, data on the device, and meters.
#include "primitiv/train/batches.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "primitiv/functions/functions.h"
#include "primitiv/model/parameter.h"
#include "primitiv/train/meter.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;

TEST(Batches, KeepTheLastShortBatch) {
  nn::Batches batches(10, 4);
  EXPECT_EQ(batches.per_epoch(), 3);
  for (const Ids &ids : {Ids{0, 1, 2, 3}, Ids{4, 5, 6, 7}, Ids{8, 9}, Ids{0, 1, 2, 3}}) EXPECT_EQ(batches.next(), ids);
  EXPECT_EQ(nn::Batches(8, 4).per_epoch(), 2);
  EXPECT_EQ(nn::Batches(2, ~0u, 1).next().size(), 2);
  EXPECT_ERROR(nn::Batches(0, 4), "positive");
  EXPECT_ERROR(nn::Batches(4, 0), "positive");
}

TEST(Batches, HaveOneOrderForASeedOnEverySystem) {
  // From a separate implementation of Philox and the shuffle.
  const Ids order = {8, 3, 7, 9, 5, 1, 4, 2, 6, 0};
  EXPECT_EQ(nn::Batches(10, 10, 7).next(), order);
  EXPECT_NE(nn::Batches(10, 10, 8).next(), order);
}

TEST(Batches, GiveEveryOrderEquallyOften) {
  nn::Batches batches(3, 3, 1);
  std::map<Ids, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) ++counts[batches.next()];
  EXPECT_EQ(counts.size(), 6);
  for (const auto &[order, count] : counts) {
    EXPECT_TRUE(std::ranges::is_permutation(order, Ids{0, 1, 2}));
    EXPECT_NEAR(count, 1000, 145);  // Five standard errors.
  }
}

TEST(Batches, ContinueFromAPosition) {
  nn::Batches original(10, 4, 3), resumed(10, 4, 3);
  for (int i = 0; i < 7; ++i) original.next();
  EXPECT_EQ(original.position(), 7);
  resumed.next();
  resumed.set_position(7);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(resumed.next(), original.next());
}

TEST(Batches, PickTheirLabels) {
  EXPECT_EQ(nn::labels_at({5, 6, 7}, {2, 0}), Ids({7, 5}));
  EXPECT_ERROR(nn::labels_at({5, 6, 7}, {3}), "below 3, got 3");
}

PRIMITIV_TEST_ON_DEVICES(Feeding);

TEST_P(Feeding, DeviceDataGivesBatches) {
  const nn::DeviceData data(F::input<Tensor>(Shape({2}, 3), counting(6)));
  EXPECT_EQ(data.size(), 3);
  EXPECT_EQ(data.batch<Tensor>({2, 0, 2}).to_vector(), Floats({5, 6, 1, 2, 5, 6}));
  EXPECT_ERROR(data.batch<Node>({3}), "below 3, got 3");
  EXPECT_ERROR(data.batch<Tensor>({}), "at least one");

  Parameter w({2}, {1, 1});
  const Node x = data.batch<Node>({2, 0});
  EXPECT_EQ(x.shape(), Shape({2}, 2));
  (x * F::parameter<Node>(w)).backward();
  EXPECT_EQ(w.gradient().to_vector(), Floats({6, 8}));
}

TEST_P(Feeding, AMeterWeighsAShortBatchByItsSize) {
  const nn::DeviceData losses(F::input<Tensor>(Shape({}, 10), counting(10)));
  nn::Batches batches(10, 4);
  nn::Meter of_samples, of_means;
  for (int step = 0; step < 3; ++step) {
    const Ids ids = batches.next();
    graph().clear();
    of_samples.add(losses.batch<Tensor>(ids));
    of_means.add(F::batch::mean(losses.batch<Node>(ids)), ids.size());
  }
  EXPECT_EQ(of_samples.mean(), 5.5);
  EXPECT_EQ(of_means.mean(), 5.5);
  of_means.reset();
  EXPECT_ERROR(of_means.mean(), "nothing");
  EXPECT_ERROR(of_means.add(F::ones<Tensor>({}), 0), "positive");
}

TEST_P(Feeding, AMeterLosesNoSmallTermAndKeepsInfinity) {
  nn::Meter meter;
  const auto add = [&](float x) {
    meter.add(F::input<Tensor>({}, {x}));
    device().wait();
  };
  add(0x1p26f);
  for (int i = 0; i < 7; ++i) add(1);
  EXPECT_EQ(meter.mean(), (0x1p26 + 7) / 8);
  add(INFINITY);
  add(1);
  EXPECT_EQ(meter.mean(), INFINITY);
}

TEST_P(Feeding, AMeterCountsHitsWithoutWaiting) {
  const Node scores = F::input<Node>(Shape({3, 2}, 2), {1, 5, 2, 4, 4, 0, 0, 1, 2, 9, 1, 1});
  nn::Meter meter;
  const std::uint64_t launches = device().statistics().launches;
  meter.add_hits(scores, {1, 1, 2, 0});  // The tie in the second column goes to index 0.
  EXPECT_EQ(device().statistics().launches, launches);
  EXPECT_ERROR(meter.add_hits(scores, {1, 1}), "need 4 labels, got 2");
  EXPECT_ERROR(meter.add_hits(scores, {1, 1, 3, 0}), "below 3");
  EXPECT_EQ(meter.mean(), 0.75);
}

}  // namespace
}  // namespace primitiv::test
