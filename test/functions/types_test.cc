// Element types: casts, the type that a function gives, ids and bytes, and mixed precision.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <sstream>

#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using enum ElementType;
using u32 = std::uint32_t;

/// A 16-bit float as IEEE 754 defines one.
struct Format {
  ElementType type;
  int fraction_bits, bias;

  u32 infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }
  /// Of a pattern without its sign. That of infinity gives the next power of two.
  double magnitude(u32 bits) const {
    const int exponent = static_cast<int>(bits >> fraction_bits);
    const u32 one = 1U << fraction_bits, fraction = bits % one;
    return std::ldexp(exponent > 0 ? one + fraction : fraction, std::max(exponent, 1) - bias - fraction_bits);
  }
  /// For a number within the normal range.
  float round(double x) const {
    const double unit = x == 0 ? 1 : std::ldexp(1, std::max(std::ilogb(x), 1 - bias) - fraction_bits);
    return static_cast<float>(std::nearbyint(x / unit) * unit);
  }
  Floats round(Floats values) const {
    for (float &value : values) value = round(value);
    return values;
  }
};
constexpr Format BRAIN{BF16, 7, 127}, HALF{F16, 10, 15};

std::vector<std::uint16_t> patterns_of(const Tensor &x) {
  const io::Array array = io::to_array(x);
  std::vector<std::uint16_t> patterns(x.shape().size());
  std::memcpy(patterns.data(), array.bytes.data(), array.bytes.size());
  return patterns;
}

/// In device memory, so that what follows loads it as that type.
Tensor stored(const Shape &shape, const Floats &values, ElementType type) {
  return io::to_tensor(io::to_array(F::input<Tensor>({shape.size()}, values)), type).reshape(shape.resize_batch(1));
}

PRIMITIV_TEST_ON_DEVICES(Types);

TEST_P(Types, WidenAllPatternsExactly) {
  for (const Format &format : {BRAIN, HALF}) {
    io::Array array{format.type, {1 << 16}, {}};
    for (u32 bits = 0; bits < 1 << 16; ++bits) {
      array.bytes.push_back(bits & 0xff);
      array.bytes.push_back(bits >> 8);
    }
    const Floats wide = F::cast(io::to_tensor(array, format.type), F32).to_vector();
    for (u32 bits = 0; bits < 1 << 16; ++bits) {
      const u32 size = bits & 0x7fff;
      if (size > format.infinity()) {
        ASSERT_TRUE(std::isnan(wide[bits])) << format.type << ' ' << bits;
        continue;
      }
      ASSERT_EQ(std::abs(wide[bits]), size == format.infinity() ? INFINITY : format.magnitude(size))
          << format.type << ' ' << bits;
      ASSERT_EQ(std::signbit(wide[bits]), bits >= 0x8000) << format.type << ' ' << bits;
    }
  }
}

TEST_P(Types, RoundToNearestEvenAroundAllPatterns) {
  for (const Format &format : {BRAIN, HALF}) {
    Floats numbers;
    std::vector<std::uint16_t> expected;
    const auto expect = [&](float number, u32 bits) {
      numbers.insert(numbers.end(), {number, -number});
      for (const u32 sign : {0, 0x8000}) expected.push_back(sign | bits);
    };
    for (u32 bits = 0; bits < format.infinity(); ++bits) {
      const auto middle = static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
      expect(static_cast<float>(format.magnitude(bits)), bits);
      expect(std::nextafter(middle, 0.0f), bits);
      expect(middle, bits + bits % 2);
      expect(std::nextafter(middle, INFINITY), bits + 1);
    }
    expect(std::numeric_limits<float>::max(), format.infinity());
    expect(INFINITY, format.infinity());
    const auto actual =
        patterns_of(F::cast(F::input<Tensor>({static_cast<u32>(numbers.size())}, numbers), format.type));
    for (std::size_t i = 0; i < numbers.size(); ++i)
      ASSERT_EQ(actual[i], expected[i]) << format.type << ' ' << numbers[i];

    const Floats nans{NAN, std::bit_cast<float>(0x7f800001), std::bit_cast<float>(0xffffffff)};
    for (const float x : F::cast(F::input<Tensor>({3}, nans), format.type).to_vector()) EXPECT_TRUE(std::isnan(x));
  }
}

TEST_P(Types, FollowTheWidestActivation) {
  Parameter weight({2}, Floats{1, 2});
  const Node single = F::input<Node>({2}, {1, 2}), brain = F::cast(single, BF16), half = F::cast(single, F16);
  const Node bytes = F::input_bytes<Node>({2}, {1, 2}), w = F::parameter<Node>(weight);
  EXPECT_EQ(F::tanh(brain * 0.1f).type(), BF16);
  EXPECT_EQ((half + half).type(), F16);
  EXPECT_EQ((brain + single).type(), F32);
  EXPECT_EQ((brain + half).type(), F32);
  EXPECT_EQ((brain * F::exp(w) + F::ones<Node>({2})).type(), BF16);
  EXPECT_EQ((bytes / 255).type(), F32);
  EXPECT_EQ((bytes * half).type(), F16);
  EXPECT_EQ(F::concat({bytes, F::flip(bytes, 0)}, 0).type(), U8);
  EXPECT_EQ(F::layer_norm(brain, w, w).type(), BF16);
  EXPECT_EQ(F::matmul(F::transpose(w), half).type(), F16);
  EXPECT_EQ(F::softmax_cross_entropy(brain, {0}, 0).type(), F32);
  EXPECT_EQ(graph().forward(brain + w).type(), BF16);
  EXPECT_EQ((graph().forward(brain) + weight.value()).type(), BF16);
}

TEST_P(Types, ThatMakeNoSenseAreNamed) {
  const Tensor x = F::cast(F::ones<Tensor>({2}), BF16), ids = F::input_ids<Tensor>({2}, {0, 1});
  EXPECT_ERROR(x + ids, "U32 ids cannot be mixed with BF16");
  EXPECT_ERROR(F::exp(ids), "exp: needs numbers, such as F32, got U32");
  EXPECT_ERROR(F::cast(x, F64), "must be F32, BF16, F16, U8 or U32, got F64");
  EXPECT_ERROR(x.to_ids(), "BF16");
  EXPECT_ERROR(F::embedding(F::ones<Tensor>({2, 2}), x), "BF16");
  EXPECT_ERROR(F::input_ids<Tensor>({1}, {0xffffffff}), "4294967295");
  EXPECT_ERROR(nn::Linear(2, 2).cast(U8), "must be F32, BF16 or F16, got U8");
}

TEST_P(Types, RoundOnceAtEachFunctionsResult) {
  for (const Format &format : {BRAIN, HALF}) {
    for (const u32 size : {1, 7, 8, 1000, 40003}) {
      const Floats a = format.round(random_floats(size + 1, 1)), b = format.round(random_floats(size, 2));
      const Tensor x = stored({size + 1}, a, format.type), y = stored({size}, b, format.type);
      for (const u32 first : {0, 1}) {
        Floats expected(size);
        for (u32 i = 0; i < size; ++i) expected[i] = format.round(format.round(a[first + i] * b[i]) + b[i]);
        EXPECT_EQ((F::slice(x, 0, first, first + size) * y + y).to_vector(), expected) << format.type << ' ' << size;
      }
    }
  }
}

// In bfloat16, 256 + 1 is 256.
TEST_P(Types, SumInFloat32) {
  const Tensor ones = stored({1024, 24}, Floats(std::size_t{1024} * 24, 1), BF16);
  EXPECT_EQ(F::sum(ones, 0).to_vector(), Floats(24, 1024));
  EXPECT_EQ(F::sum(ones.reshape({24, 1024}), 1).to_vector(), Floats(24, 1024));
  EXPECT_EQ(F::matmul(F::transpose(ones), ones).to_vector(), Floats(std::size_t{24} * 24, 1024));

  Parameter table({8, 2}, initializers::Constant(1));
  F::cast(F::embedding(F::cast(F::parameter<Node>(table), BF16), Ids(1024, 1), 1024), F32).backward();
  EXPECT_EQ(F::max(table.gradient(), 0).to_vector(), (Floats{0, 1024}));
}

// Rounding after each term would give 1, and no rounding 1 + 3 / 512.
TEST_P(Types, RoundAGradientOnceAfterItsSum) {
  Parameter x({}, {2});
  x.reset_gradient();
  const Node narrow = F::cast(F::parameter<Node>(x), ElementType::BF16);
  const auto times = [&](float factor) { return F::cast(narrow, ElementType::F32) * factor; };
  const Node small = times(0x1p-9f), large = times(1);
  (small + large + times(0x1p-9f) + times(0x1p-9f)).backward();
  EXPECT_EQ(x.gradient().to_float(), 1 + 0x1p-7f);
}

TEST_P(Types, ReduceAlongEveryAxis) {
  for (const auto [width, length] : {std::array<u32, 2>{16, 3}, {12, 700}, {40, 9000}, {7, 50}}) {
    Floats values = random_floats(std::size_t{width} * length, 1, -4, 4), sums(width), maxima(width, -4), shifted;
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = std::round(values[i]);
      sums[i % width] += values[i];
      maxima[i % width] = std::max(maxima[i % width], values[i]);
    }
    for (std::size_t i = 0; i < values.size(); ++i) shifted.push_back(values[i] - maxima[i % width]);
    const Tensor x = stored({width, length}, values, BF16);
    EXPECT_EQ(F::sum(x, 1).to_vector(), sums) << width;
    EXPECT_EQ(F::sum(F::transpose(x), 0).to_vector(), sums) << width;
    EXPECT_EQ((x - F::broadcast(F::max(x, 1), 1, length)).to_vector(), shifted) << width;
  }
}

TEST_P(Types, KeepIdsExactBeyondFloats) {
  const Ids large{0, (1 << 24) + 1, 2'000'000'001, 7};
  const Tensor ids = F::input_ids<Tensor>({4}, large);
  EXPECT_EQ(ids.to_ids(), large);
  EXPECT_EQ(F::flip(ids, 0).to_ids(), Ids(large.rbegin(), large.rend()));
  EXPECT_EQ(F::equal(ids, F::input_ids<Tensor>({4}, {0, 1 << 24, 2'000'000'001, 8})).to_vector(), (Floats{1, 0, 1, 0}));
  EXPECT_EQ(io::to_array(ids).to_ids(), large);
  EXPECT_EQ(F::cast(F::input<Tensor>({3}, {2.9f, -1, NAN}), U32).to_ids(), (Ids{2, 0xffffffff, 0xffffffff}));
  EXPECT_EQ(F::cast(F::slice(ids, 0, 3, 4), F16).to_float(), 7);
}

TEST_P(Types, FeedAnArgmaxToAnEmbeddingAndALoss) {
  Parameter table({2, 3}, counting(6));
  const Node scores = F::input<Node>(Shape({3}, 2), {0, 5, 5, 9, 1, 2}), best = F::argmax(scores, 0);
  EXPECT_EQ(best.to_ids(), (Ids{1, 0}));
  EXPECT_EQ(F::argmin(scores, 0).to_ids(), (Ids{0, 1}));
  const Node rows = F::embedding(F::parameter<Node>(table), best);
  EXPECT_EQ(rows.to_vector(), (Floats{3, 4, 1, 2}));
  rows.backward();
  EXPECT_EQ(table.gradient().to_vector(), (Floats{1, 1, 1, 1, 0, 0}));
  const Floats losses{std::log(2 + std::exp(-5.0f)), std::log(1 + std::exp(-8.0f) + std::exp(-7.0f))};
  EXPECT_TRUE(near(F::softmax_cross_entropy(scores, best, 0), losses));
}

TEST_P(Types, DrawCategoriesWithTheirProbabilities) {
  constexpr u32 DRAWS = 40000;
  const Floats odds{0.2f, 0, 0.7f, 0.1f};
  const Ids drawn = F::random::categorical(F::broadcast(F::log(F::input<Tensor>({4}, odds)), 1, DRAWS), 0).to_ids();
  for (u32 i = 0; i < 4; ++i) {
    const double deviation = std::sqrt(DRAWS * odds[i] * (1 - odds[i]));
    EXPECT_NEAR(std::ranges::count(drawn, i), DRAWS * odds[i], 5 * deviation);
  }
}

TEST_P(Types, HoldBytesAsBytes) {
  std::vector<std::uint8_t> bytes(1031);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = i * 7;
  const Tensor x = F::input_bytes<Tensor>({1031}, bytes);
  EXPECT_EQ(x.allocated_size(), 1031U);
  EXPECT_EQ((x + 0).to_vector(), Floats(bytes.begin(), bytes.end()));
  EXPECT_EQ(F::flip(x, 0).to_vector(), Floats(bytes.rbegin(), bytes.rend()));
  EXPECT_EQ(F::cast(F::input<Tensor>({6}, {-3, 0.5f, 1.5f, 254.6f, 1e9f, NAN}), U8).to_vector(),
            (Floats{0, 0, 2, 255, 255, 0}));
  const Tensor ones = F::input<Tensor>({1, 1031}, Floats(1031, 1));
  EXPECT_EQ(F::matmul(ones, x).to_float(), std::accumulate(bytes.begin(), bytes.end(), 0));
  const nn::DeviceData data(F::input_bytes<Tensor>(Shape({3}, 2), {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(data.batch<Node>({1}).type(), U8);
  EXPECT_EQ(data.batch<Tensor>({1, 0}).to_vector(), (Floats{4, 5, 6, 1, 2, 3}));
}

TEST_P(Types, StayInPlaceAndPrint) {
  Tensor x = F::cast(F::input<Tensor>({2}, {256, 1}), BF16);
  x += F::input<Tensor>({2}, {1, 1});
  EXPECT_EQ(x.type(), BF16);
  EXPECT_EQ(x.to_vector(), (Floats{256, 2}));
  x.reset_by_vector({257, 3});
  EXPECT_EQ(x.to_vector(), (Floats{256, 3}));
  std::ostringstream out;
  out << x << F::input_ids<Tensor>({1}, {16777217});
  for (const char *part : {"BF16", "256", "U32", "16777217"}) EXPECT_CONTAINS(out.str(), part);
}

/// The product of {m, k} and {k, n} in double.
Floats product(const Floats &a, const Floats &b, u32 m, u32 k, const Format &format) {
  Floats c(m * (b.size() / k));
  for (std::size_t i = 0; i < c.size(); ++i) {
    double sum = 0;
    for (std::size_t j = 0; j < k; ++j) sum += double{a[i % m + j * m]} * b[j + i / m * k];
    c[i] = format.round(sum);
  }
  return c;
}

/// Multiples of 1/8, whose short sums of products float32 holds exactly and a 16-bit float does not.
Floats eighths(u32 count, u32 seed) {
  Floats values = random_floats(count, seed, -32, 32);
  for (float &value : values) value = std::round(value) / 8;
  return values;
}

TEST_P(Types, MultiplyStoredOperands) {
  for (const auto [m, n, k] : {std::array<u32, 3>{72, 1, 136}, {45, 3, 37}, {136, 72, 200}}) {
    const Floats a = eighths(m * k, 1), b = eighths(k * n, 2);
    const Floats turned = F::transpose(F::input<Tensor>({m, k}, a)).to_vector();
    for (const Format &format : {BRAIN, HALF}) {
      const Tensor right = stored({k, n}, b, format.type);
      const Floats expected = product(a, b, m, k, format);
      EXPECT_EQ(F::matmul(stored({m, k}, a, format.type), right).to_vector(), expected) << format.type << m;
      EXPECT_EQ(F::matmul(F::transpose(stored({k, m}, turned, format.type)), right).to_vector(), expected);
    }
  }
}

PRIMITIV_TEST_ON_DEVICES(MixedPrecision);

TEST_P(MixedPrecision, RoundsAProductsOperandsAndResult) {
  device().set_precision(Precision::BF16);
  EXPECT_EQ(device().precision(), Precision::BF16);
  // In bfloat16, 257 is 256 and 259 is 260.
  Parameter weight({1, 2}, Floats{257, 1});
  const Node y = F::matmul(F::parameter<Node>(weight), F::input<Node>(Shape({2}, 2), {1, 3, 2, 259}));
  EXPECT_EQ(y.type(), BF16);
  EXPECT_EQ(y.to_vector(), (Floats{260, 772}));
  y.backward();
  EXPECT_EQ(weight.gradient().type(), F32);
  EXPECT_EQ(weight.gradient().to_vector(), (Floats{3, 263}));
}

TEST_P(MixedPrecision, SeesEveryChangeOfAWeight) {
  device().set_precision(Precision::BF16);
  Parameter weight({64, 64}, initializers::Constant(1));
  optimizers::SGD optimizer(1);
  optimizer.add(weight);
  const auto output = [&] { return F::matmul(F::parameter<Node>(weight), F::input<Node>({64}, Floats(64, 1))); };
  for (const float expected : {64, 0, -64, -128}) {
    graph().clear();
    const Node y = output();
    EXPECT_EQ(y.to_vector(), Floats(64, expected));
    optimizer.reset_gradients();
    y.backward();
    optimizer.update();
  }
  graph().clear();
  weight.value() *= -1;
  EXPECT_EQ(output().to_vector(), Floats(64, 192));
}

TEST_P(MixedPrecision, KeepsAModelsGradientsNearFloat32) {
  nn::Conv2d convolution(3, 8, 3, {.padding = 1});
  nn::BatchNorm norm(8);
  nn::TransformerBlock block(8, 2, {.causal = true});
  Model model;
  model.add("convolution", convolution);
  model.add("norm", norm);
  model.add("block", block);
  const auto gradients = [&](Precision precision) {
    device().set_precision(precision);
    graph().clear();
    const Node image = F::tanh(norm(convolution(F::input<Node>(Shape({4, 4, 3}, 4), random_floats(192, 1)))));
    const Node y = block(F::transpose(F::reshape(image, {16, 8})));
    EXPECT_EQ(y.type(), precision == Precision::BF16 ? BF16 : F32);
    for (const auto &[path, parameter] : model.get_trainable_parameters()) parameter->reset_gradient();
    F::sequence_cross_entropy(y, random_ids(64, 2, 8)).backward();
    std::vector<Tensor> all;
    for (const auto &[path, parameter] : model.get_trainable_parameters())
      all.push_back(parameter->gradient().flatten());
    return F::concat(all, 0);
  };
  const Tensor single = gradients(Precision::FP32), difference = gradients(Precision::BF16) - single;
  const auto length = [](const Tensor &x) { return std::sqrt(F::sum(x * x, 0).to_float()); };
  // Each of some twenty roundings in a row errs by up to 2^-9.
  EXPECT_GT(length(difference), 0);
  EXPECT_LT(length(difference), 20 * 0x1p-9 * length(single));
}

}  // namespace
}  // namespace primitiv::test
