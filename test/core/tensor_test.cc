#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(TensorMembers);

TEST_P(TensorMembers, ThrowWhenInvalid) {
  Tensor valid = tensor({}, {1}), moved = valid, assigned = valid, invalidated = valid, built;
  const Tensor taker = std::move(moved);
  valid = std::move(assigned);
  invalidated.invalidate();
  const float one = 1;
  for (Tensor *x : {&built, &moved, &assigned, &invalidated}) {  // NOLINT(bugprone-use-after-move)
    EXPECT_FALSE(x->valid());
    EXPECT_EQ(x->allocated_size(), 0U);
    EXPECT_THROW(x->check_valid(), Error);
    EXPECT_THROW(x->shape(), Error);
    EXPECT_THROW(x->device(), Error);
    EXPECT_THROW(x->to_float(), Error);
    EXPECT_THROW(x->to_vector(), Error);
    EXPECT_THROW(x->argmax(0), Error);
    EXPECT_THROW(x->argmin(0), Error);
    EXPECT_THROW(x->reset(0), Error);
    EXPECT_THROW(x->reset_by_array(&one), Error);
    EXPECT_THROW(x->reset_by_vector({1}), Error);
    EXPECT_THROW(x->reshape({}), Error);
    EXPECT_THROW(x->flatten(), Error);
    EXPECT_THROW(*x *= 1, Error);
    EXPECT_THROW(*x += valid, Error);
    EXPECT_THROW(*x -= valid, Error);
    EXPECT_THROW(valid += *x, Error);
    EXPECT_THROW(F::exp(*x), Error);
    EXPECT_THROW(F::positive(*x), Error);
    EXPECT_THROW(valid * *x, Error);
    x->invalidate();
  }
  valid.check_valid();
  EXPECT_EQ(valid.to_float(), 1);
  EXPECT_EQ(taker.to_float(), 1);
}

TEST_P(TensorMembers, Read) {
  const Tensor x = tensor(Shape({3}, 2), counting(6));
  EXPECT_GE(x.allocated_size(), 24U);
  EXPECT_EQ(x.to_vector(), counting(6));
  EXPECT_THROW(x.to_float(), Error);
  EXPECT_THROW(tensor(Shape({}, 2), {1, 2}).to_float(), Error);
}

TEST_P(TensorMembers, FindTheLowestExtremeIndex) {
  const Tensor x = tensor(Shape({3, 2}, 2), {1, 5, 5, 1, 0, 7, /**/ 2, 2, 2, -INF, 3, -INF});
  EXPECT_EQ(x.argmax(0), (Ids{1, 2, 0, 1}));
  EXPECT_EQ(x.argmin(0), (Ids{0, 1, 0, 0}));
  EXPECT_EQ(x.argmax(1), (Ids{0, 0, 1, 0, 1, 0}));
  EXPECT_EQ(x.argmin(1), (Ids{0, 1, 0, 1, 0, 1}));
  for (const u32 dim : {2, 8, 9, 1000}) {
    EXPECT_EQ(x.argmax(dim), Ids(12, 0)) << dim;
    EXPECT_EQ(x.argmin(dim), Ids(12, 0)) << dim;
  }
  EXPECT_EQ(tensor({3}, {-3e38f, -2e38f, -INF}).argmax(0), Ids{1});
  Floats row = random_floats(100003, 1);
  row[70001] = row[99999] = 2;
  EXPECT_EQ(tensor({100003}, row).argmax(0), Ids{70001});
}

TEST_P(TensorMembers, Overwrite) {
  const Shape shape({2}, 2);
  Tensor x = tensor(shape, counting(4));
  x.reset(7);
  EXPECT_TRUE(holds(x, shape, {7, 7, 7, 7}));
  x.reset_by_array(counting(4, 5).data());
  EXPECT_TRUE(holds(x, shape, {5, 6, 7, 8}));
  x.reset_by_vector({4, 3, 2, 1});
  EXPECT_THROW(x.reset_by_vector({1, 2}), Error);
  EXPECT_TRUE(holds(x, shape, {4, 3, 2, 1}));
}

TEST_P(TensorMembers, Reshape) {
  const Tensor x = tensor(Shape({2, 3}, 2), counting(12));
  EXPECT_TRUE(holds(x.reshape({3, 2}), Shape({3, 2}, 2), counting(12)));
  EXPECT_TRUE(holds(x.reshape(Shape({1, 6}, 2)), Shape({1, 6}, 2), counting(12)));
  EXPECT_TRUE(holds(x.flatten(), Shape({6}, 2), counting(12)));
  EXPECT_THROW(x.reshape({12}), Error);
  EXPECT_THROW(x.reshape(Shape({6}, 3)), Error);
}

TEST_P(TensorMembers, NeverChangeCopies) {
  Tensor x = tensor({2, 2}, counting(4));
  const Tensor copy = x, flat = x.flatten(), column = F::slice(x, 1, 1, 2), pending = x + 1;
  x *= 2;
  EXPECT_TRUE(near(x, {2, 4, 6, 8}));
  x += x;
  EXPECT_TRUE(near(x, {4, 8, 12, 16}));
  x.reset(0);
  EXPECT_TRUE(near(copy, counting(4)));
  EXPECT_TRUE(near(flat, counting(4)));
  EXPECT_TRUE(near(column, {3, 4}));
  EXPECT_TRUE(near(pending, counting(4, 2)));
}

TEST_P(TensorMembers, AddInPlaceUnderTheBatchRule) {
  Tensor one = tensor({2}, {1, 2}), many = tensor(Shape({2}, 3), counting(6));
  EXPECT_EQ(&many.inplace_add(one), &many);
  EXPECT_TRUE(holds(many, Shape({2}, 3), {2, 4, 4, 6, 6, 8}));
  EXPECT_EQ(&one.inplace_subtract(many), &one);
  EXPECT_TRUE(holds(one, {2}, {-11, -16}));
  one += many;
  many -= one;
  EXPECT_EQ(&many.inplace_multiply_const(-1), &many);
  EXPECT_TRUE(holds(one, {2}, {1, 2}));
  EXPECT_TRUE(holds(many, Shape({2}, 3), {-1, -2, -3, -4, -5, -6}));

  devices::Naive other;
  for (const Tensor &bad :
       {F::ones<Tensor>({}), F::ones<Tensor>({1, 2}), F::ones<Tensor>(Shape({2}, 2)), F::ones<Tensor>({2}, other)}) {
    EXPECT_THROW(many += bad, Error);
    EXPECT_THROW(many -= bad, Error);
  }
  EXPECT_TRUE(near(many, {-1, -2, -3, -4, -5, -6}));
}

}  // namespace
}  // namespace primitiv::test
