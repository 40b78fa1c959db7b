// Parameters. Their files are tested in test/io.
#include "primitiv/model/parameter.h"

#include <stdexcept>

#include "primitiv/functions/functions.h"
#include "primitiv/train/initializers.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

static_assert(std::movable<Parameter> && !std::is_copy_constructible_v<Parameter>);

PRIMITIV_TEST_ON_DEVICES(Parameters);

TEST_P(Parameters, StartInvalid) {
  Parameter p;
  EXPECT_FALSE(p.valid());
  EXPECT_THROW(p.shape(), Error);
  EXPECT_THROW(p.device(), Error);
  EXPECT_THROW(p.value(), Error);
  EXPECT_THROW(p.gradient(), Error);
  EXPECT_THROW(p.reset_gradient(), Error);
  EXPECT_THROW(p.add_stats("m", {}), Error);
  EXPECT_THROW(p.has_stats("m"), Error);
  EXPECT_THROW(p.stats("m"), Error);
}

TEST_P(Parameters, TakeValuesOrAnInitializerOnAnyDevice) {
  const Parameter p({2, 2}, {1, 2, 3, 4}), scalar({}, {1}), filled({3}, initializers::Constant(7));
  EXPECT_EQ(p.shape(), Shape({2, 2}));
  EXPECT_EQ(&p.device(), &device());
  EXPECT_EQ(p.value().to_vector(), counting(4));
  EXPECT_EQ(p.gradient().to_vector(), Floats(4, 0));
  EXPECT_EQ(scalar.value().to_float(), 1);
  EXPECT_EQ(filled.value().to_vector(), Floats(3, 7));

  Device &naive = shared_device("naive");
  EXPECT_EQ(&Parameter({}, {1}, naive).device(), &naive);
  EXPECT_EQ(&Parameter({}, {1}, &naive).gradient().device(), &naive);
  EXPECT_EQ(&Parameter({}, initializers::Constant(1), naive).device(), &naive);
  EXPECT_EQ(&Parameter({}, initializers::Constant(1), nullptr).device(), &device());
}

TEST_P(Parameters, InitReplacesEverythingOrNothing) {
  struct Reshaping : Initializer {
    void apply(Tensor &x) const override { x = x.flatten(); }
  };
  Parameter p({2}, {1, 2});
  p.add_stats("m", {2});
  p.gradient().reset(5);
  EXPECT_ERROR(p.init(Shape({1}, 2), {1, 2}), "no batch");
  EXPECT_ERROR(p.init(Shape({1}, 2), initializers::Constant(0)), "no batch");
  EXPECT_ERROR(p.init({3}, {1, 2}), "needs 3 values, got 2");
  EXPECT_ERROR(p.init({2, 3}, initializers::Identity()), "square");
  EXPECT_ERROR(p.init({2, 3}, Reshaping()), "must keep the shape");
  EXPECT_EQ(p.value().to_vector(), Floats({1, 2}));
  EXPECT_EQ(p.gradient().to_vector(), Floats({5, 5}));
  EXPECT_TRUE(p.has_stats("m"));

  p.init({3}, {4, 5, 6});
  EXPECT_EQ(p.value().to_vector(), Floats({4, 5, 6}));
  EXPECT_EQ(p.gradient().to_vector(), Floats(3, 0));
  EXPECT_FALSE(p.has_stats("m"));
}

TEST_P(Parameters, KeepStatisticsOfAnyShape) {
  Parameter p({2}, {1, 2});
  EXPECT_THROW(p.stats("m"), std::out_of_range);
  p.add_stats("m", Shape({3}, 2));
  EXPECT_EQ(p.stats("m").shape(), Shape({3}, 2));
  EXPECT_EQ(p.stats("m").to_vector(), Floats(6, 0));
  p.stats("m").reset(4);
  EXPECT_ERROR(p.add_stats("m", {}), "already");
  EXPECT_EQ(std::as_const(p).stats("m").to_vector(), Floats(6, 4));
}

TEST_P(Parameters, ResettingAGradientLaunchesNothing) {
  Parameter p({2}, {1, 2});
  p.gradient().reset_by_vector({3, 4});
  device().wait();
  const std::uint64_t launches = device().statistics().launches;
  p.reset_gradient();
  device().wait();
  EXPECT_EQ(device().statistics().launches, launches);
  EXPECT_EQ(p.gradient().to_vector(), Floats({0, 0}));
}

TEST_P(Parameters, FrozenOnesGetNoGradient) {
  Parameter a({}, {2}), b({}, {3});
  a.set_frozen(true);
  (functions::parameter<Node>(a) * functions::parameter<Node>(b)).backward();
  EXPECT_EQ(a.gradient().to_float(), 0);
  EXPECT_EQ(b.gradient().to_float(), 2);
}

}  // namespace
}  // namespace primitiv::test
