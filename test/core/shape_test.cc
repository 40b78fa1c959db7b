#include "primitiv/tensor/shape.h"

#include "test/support/support.h"

namespace primitiv::test {
namespace {

TEST(Shapes, DropTrailingOnes) {
  EXPECT_EQ(Shape({3, 1}), Shape({3}));
  EXPECT_EQ(Shape({1}), Shape());
  EXPECT_EQ(Shape({1, 3, 1, 1}).dims(), (Ids{1, 3}));
  EXPECT_EQ(Shape(Ids{2, 1}, 4), Shape({2}, 4));
  EXPECT_EQ(Shape({2, 3}).resize_dim(1, 1).depth(), 1U);
}

TEST(Shapes, Measure) {
  const Shape shape({2, 3, 5}, 7);
  EXPECT_EQ((Ids{shape[0], shape[1], shape[2], shape[3], shape[8], shape[1000]}), (Ids{2, 3, 5, 1, 1, 1}));
  EXPECT_EQ((Ids{shape.depth(), shape.batch(), shape.volume(), shape.size()}), (Ids{3, 7, 30, 210}));
  EXPECT_EQ((Ids{shape.lower_volume(0), shape.lower_volume(2), shape.lower_volume(3), shape.lower_volume(99)}),
            (Ids{1, 6, 30, 30}));
  const Shape scalar;
  EXPECT_EQ((Ids{scalar.depth(), scalar.batch(), scalar.volume(), scalar.size()}), (Ids{0, 1, 1, 1}));
  EXPECT_EQ(Shape::MAX_DEPTH, 8U);
  EXPECT_EQ(Shape({1, 1, 1, 1, 1, 1, 1, 2}).depth(), 8U);
}

TEST(Shapes, Print) {
  EXPECT_EQ(Shape({2, 3}, 4).to_string(), "[2,3]x4");
  EXPECT_EQ(Shape({1, 3}).to_string(), "[1,3]x1");
  EXPECT_EQ(Shape().to_string(), "[]x1");
  EXPECT_EQ(Shape({}, 4).to_string(), "[]x4");
}

TEST(Shapes, Compare) {
  EXPECT_NE(Shape({2, 3}), Shape({3, 2}));
  EXPECT_NE(Shape({2}, 2), Shape({2}, 3));
  EXPECT_TRUE(Shape({2}, 2).has_same_dims(Shape({2}, 3)));
  EXPECT_FALSE(Shape({2}).has_same_dims({2, 2}));
  EXPECT_TRUE(Shape({2, 3}, 2).has_same_loo_dims({2}, 1));
  EXPECT_TRUE(Shape({2, 3}).has_same_loo_dims({2, 3, 4}, 2));
  EXPECT_TRUE(Shape({2, 3}).has_same_loo_dims({2, 3}, 20));
  EXPECT_FALSE(Shape({2, 3}).has_same_loo_dims({2, 4}, 0));
  EXPECT_FALSE(Shape({2, 3}).has_same_loo_dims({2, 3, 4}, 1));
}

TEST(Shapes, Classify) {
  EXPECT_FALSE(Shape({2}).has_batch());
  EXPECT_TRUE(Shape({}, 2).has_batch());
  EXPECT_TRUE(Shape({}, 2).has_compatible_batch(Shape({3}, 2)));
  EXPECT_TRUE(Shape({}, 2).has_compatible_batch({3}));
  EXPECT_TRUE(Shape().has_compatible_batch(Shape({}, 2)));
  EXPECT_FALSE(Shape({}, 2).has_compatible_batch(Shape({}, 3)));
  for (std::uint32_t depth = 0; depth < 4; ++depth) {
    const Shape shape(Ids(depth, 2), 5);
    EXPECT_EQ(shape.is_scalar(), depth == 0);
    EXPECT_EQ(shape.is_column_vector(), depth <= 1);
    EXPECT_EQ(shape.is_matrix(), depth <= 2);
  }
}

TEST(Shapes, Resize) {
  Shape shape({2, 3}, 4);
  EXPECT_EQ(shape.resize_dim(3, 5), Shape({2, 3, 1, 5}, 4));
  EXPECT_EQ(shape.resize_batch(1), Shape({2, 3}));
  EXPECT_EQ(shape, Shape({2, 3}, 4));
  shape.update_dim(0, 7);
  shape.update_batch(2);
  EXPECT_EQ(shape, Shape({7, 3}, 2));
  EXPECT_EQ(shape.size(), 42U);
}

TEST(Shapes, RefuseZeroSizesAndANinthDim) {
  EXPECT_THROW(Shape({2, 0}), Error);
  EXPECT_THROW(Shape({2}, 0), Error);
  EXPECT_THROW(Shape(Ids(9, 1)), Error);
  EXPECT_THROW(Shape({1, 1, 1, 1, 1, 1, 1, 1, 2}), Error);
  Shape shape({2, 3}, 4);
  EXPECT_THROW(shape.resize_dim(0, 0), Error);
  EXPECT_THROW(shape.resize_dim(8, 1), Error);
  EXPECT_THROW(shape.resize_batch(0), Error);
  EXPECT_THROW(shape.update_dim(0, 0), Error);
  EXPECT_THROW(shape.update_dim(8, 2), Error);
  EXPECT_THROW(shape.update_batch(0), Error);
  EXPECT_EQ(shape, Shape({2, 3}, 4));
}

TEST(Shapes, NeverWrap) {
  EXPECT_ERROR(Shape({65536, 65536}), "2^32");
  EXPECT_THROW(Shape({65536}, 65536), Error);
  EXPECT_THROW(Shape({65536, 65536, 65536, 65536}), Error);
  Shape shape({65536, 65535});
  EXPECT_EQ(shape.size(), 4294901760U);
  EXPECT_THROW(shape.update_dim(1, 65536), Error);
  EXPECT_THROW(shape.update_batch(2), Error);
  EXPECT_EQ(shape, Shape({65536, 65535}));
}

}  // namespace
}  // namespace primitiv::test
