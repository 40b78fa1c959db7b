// Devices: the default, their kinds, their tensors, copies between them and their random numbers.

#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Devices);

static_assert(std::is_abstract_v<Device> && std::has_virtual_destructor_v<Device>);
static_assert(!std::is_move_constructible_v<devices::Naive> && !std::is_move_assignable_v<devices::Naive>);
static_assert(!std::is_convertible_v<u32, devices::Naive> && !std::is_convertible_v<u32, devices::Eigen>);

TEST(DeviceTypes, KeepTheirNumbers) {
  using enum DeviceType;
  Ids numbers;
  for (const DeviceType type : {NAIVE, CPU, GROUP_CPU, EIGEN, CUDA, GROUP_CUDA, OPENCL, GROUP_OPENCL}) {
    numbers.push_back(static_cast<u32>(type));
  }
  EXPECT_EQ(numbers, (Ids{0, 0, 0, 1, 0x10000, 0x10000, 0x20000, 0x20000}));
  EXPECT_EQ(static_cast<u32>(GROUP_FILTER), 0xffff0000);
  EXPECT_EQ(devices::Naive().type(), NAIVE);
  EXPECT_EQ(devices::Eigen().type(), EIGEN);
}

TEST(DefaultDevice, IsUnsetByItsOwnDestructionAlone) {
  devices::Naive other;
  {
    devices::Naive chosen;
    Device::set_default(chosen);
    { const devices::Naive passing; }
    EXPECT_EQ(&Device::get_default(), &chosen);
    EXPECT_EQ(&Device::get_reference_or_default(nullptr), &chosen);
    EXPECT_EQ(&Device::get_reference_or_default(&other), &other);
  }
  EXPECT_THROW(Device::get_default(), Error);
  EXPECT_THROW(Device::get_reference_or_default(nullptr), Error);
  EXPECT_THROW(F::zeros<Tensor>({2}), Error);
}

TEST(Seeds, AreDrawnAnewWhenNoneIsGiven) {
  devices::Naive first, second;
  EXPECT_NE(first.random_uniform({16}, 0, 1).to_vector(), second.random_uniform({16}, 0, 1).to_vector());
}

TEST_P(Devices, TakeASeedWhenMade) {
  std::unique_ptr<Device> seeded;
  if (device().type() == DeviceType::NAIVE) seeded = std::make_unique<devices::Naive>(7);
  if (device().type() == DeviceType::EIGEN) seeded = std::make_unique<devices::Eigen>(7);
#ifdef PRIMITIV_USE_OPENCL
  for (u32 platform = 0; device().type() == DeviceType::OPENCL && seeded == nullptr; ++platform) {
    if (devices::OpenCL::num_devices(platform) > 0) seeded = std::make_unique<devices::OpenCL>(platform, 0, 7);
  }
#endif
  if (seeded == nullptr) GTEST_SKIP() << "not a device of 0.4";
  EXPECT_EQ(seeded->type(), device().type());
  device().set_seed(7);
  EXPECT_EQ(seeded->random_uniform({9}, 0, 1).to_vector(), device().random_uniform({9}, 0, 1).to_vector());
}

#ifdef PRIMITIV_USE_OPENCL
TEST(OpenCLIds, AreChecked) {
  using devices::OpenCL;
  const u32 platforms = OpenCL::num_platforms();
  EXPECT_THROW(OpenCL::num_devices(platforms), Error);
  EXPECT_THROW(OpenCL::assert_support(platforms, 0), Error);
  EXPECT_THROW(OpenCL(platforms, 0), Error);
  EXPECT_FALSE(OpenCL::check_support(platforms, 0));
  for (u32 platform = 0; platform < platforms; ++platform) {
    const u32 count = OpenCL::num_devices(platform);
    EXPECT_FALSE(OpenCL::check_support(platform, count));
    EXPECT_THROW(OpenCL::assert_support(platform, count), Error);
    EXPECT_THROW(OpenCL(platform, count, 1), Error);
    if (OpenCL::check_support(platform, 0)) OpenCL::assert_support(platform, 0);
  }
}
#endif

TEST_P(Devices, DescribeThemselvesOnStandardError) {
  testing::internal::CaptureStderr();
  device().dump_description();
  EXPECT_GT(testing::internal::GetCapturedStderr().size(), 3U);
}

TEST_P(Devices, MakeTensors) {
  const Shape shape({2}, 2);
  Floats values = {1, 2, 3, 4};
  const Tensor by_array = device().new_tensor_by_array(shape, values.data());
  const Tensor by_vector = device().new_tensor_by_vector(shape, values);
  values.assign(4, 0);
  EXPECT_TRUE(holds(by_array, shape, {1, 2, 3, 4}));
  EXPECT_TRUE(holds(by_vector, shape, {1, 2, 3, 4}));
  EXPECT_EQ(&by_vector.device(), &device());
  EXPECT_TRUE(holds(device().new_tensor_by_constant(shape, 7), shape, {7, 7, 7, 7}));
  EXPECT_TRUE(holds(device().identity(2), {2, 2}, {1, 0, 0, 1}));
  EXPECT_THROW(device().new_tensor_by_vector(shape, {1, 2}), Error);
  EXPECT_THROW(device().identity(0), Error);
}

TEST_P(Devices, DrawWhatTheRandomFunctionsDraw) {
  const Shape shape({3}, 2);
  const Tensors members = {device().random_bernoulli(shape, 0.5), device().random_uniform(shape, -1, 2),
                           device().random_normal(shape, 1, 2), device().random_log_normal(shape, 0, 1)};
  device().set_seed(1);
  const Tensors free = {F::random::bernoulli<Tensor>(shape, 0.5), F::random::uniform<Tensor>(shape, -1, 2),
                        F::random::normal<Tensor>(shape, 1, 2), F::random::log_normal<Tensor>(shape, 0, 1)};
  for (std::size_t i = 0; i < free.size(); ++i) EXPECT_TRUE(holds(members[i], shape, free[i].to_vector(), 0)) << i;
  EXPECT_THROW(device().random_bernoulli(shape, 1.5), Error);
  EXPECT_THROW(device().random_uniform(shape, 1, 0), Error);
  EXPECT_THROW(device().random_normal(shape, 0, 0), Error);
  EXPECT_THROW(device().random_log_normal(shape, 0, -1), Error);
}

TEST_P(Devices, ShareOneRandomSequencePerSeed) {
  devices::Naive reference(1);
  for (const u32 size : {1, 3, 1001}) {
    EXPECT_EQ(device().random_uniform({size}, 0, 1).to_vector(), reference.random_uniform({size}, 0, 1).to_vector());
    EXPECT_TRUE(near(device().random_normal({size}, 0, 1), reference.random_normal({size}, 0, 1).to_vector()));
  }
  device().set_seed(2);
  reference.set_seed(1);
  EXPECT_NE(device().random_uniform({9}, 0, 1).to_vector(), reference.random_uniform({9}, 0, 1).to_vector());
}

TEST_P(Devices, CopyTensorsBothWays) {
  devices::Naive other;
  Tensor source = F::transpose(other.new_tensor_by_vector(Shape({2, 2}, 2), counting(8)));
  const Tensor here = device().copy_tensor(source), back = other.copy_tensor(here), again = device().copy_tensor(here);
  source.reset(0);
  EXPECT_EQ(&here.device(), &device());
  EXPECT_EQ(&back.device(), &other);
  for (const Tensor &x : {here, back, again}) EXPECT_TRUE(holds(x, Shape({2, 2}, 2), {1, 3, 2, 4, 5, 7, 6, 8}));
  EXPECT_THROW(device().copy_tensor(Tensor()), Error);
}

TEST_P(Devices, PassGradientsBackThroughCopies) {
  devices::Naive other;
  Parameter here({2}, {1, 2}), there({2}, {3, 4}, other);
  const Node product = F::copy(F::parameter<Node>(here), other) * F::parameter<Node>(there);
  const Node y = F::copy(product);
  EXPECT_EQ(&product.device(), &other);
  EXPECT_EQ(&y.device(), &device());
  EXPECT_EQ(&F::copy(y, &other).device(), &other);
  EXPECT_EQ(&F::copy(product, nullptr).device(), &device());
  EXPECT_EQ(&F::copy(there.value()).device(), &device());
  y.backward();
  EXPECT_TRUE(near(y, {3, 8}));
  EXPECT_TRUE(near(here.gradient(), {3, 4}));
  EXPECT_TRUE(near(there.gradient(), {1, 2}));
  EXPECT_EQ(&there.gradient().device(), &other);
}

TEST_P(Devices, DoNotMix) {
  devices::Naive other;
  const Tensor a = F::ones<Tensor>({2, 2}), b = F::ones<Tensor>({2, 2}, other);
  EXPECT_THROW(a + b, Error);
  EXPECT_THROW(F::matmul(a, b), Error);
  EXPECT_THROW(F::concat({a, b}, 0), Error);
  EXPECT_THROW(F::conv2d(a, b, 0, 0, 1, 1, 1, 1), Error);
  EXPECT_THROW((F::ones<Node>({2}) * F::ones<Node>({2}, other)).to_vector(), Error);
}

/// Two steps of a model with colliding scatters, overlapping windows, long sums and dropout.
Floats train_briefly(Device &device) {
  device.set_seed(5);
  Parameter table({36, 3}, initializers::Normal(0, 1)), kernel({3, 3, 1, 2}, initializers::Normal(0, 1));
  optimizers::SGD optimizer(0.01);
  optimizer.add(table, kernel);
  for (int step = 0; step < 2; ++step) {
    Graph::get_default().clear();
    const Node x = F::reshape(F::pick(F::parameter<Node>(table), random_ids(2000, step, 3), 1), {6, 6});
    const Node y = F::conv2d(F::dropout(x, 0.5, true), F::parameter<Node>(kernel), 1, 1, 1, 1, 1, 1);
    optimizer.reset_gradients();
    F::batch::mean(F::max_pool2d(y, 3, 3, 1, 1, 1, 1)).backward();
    optimizer.update();
  }
  return F::concat({table.value().flatten(), kernel.value().flatten()}, 0).to_vector();
}

TEST_P(Devices, RepeatEveryBitInDeterministicMode) {
  const Floats usual = train_briefly(device());
  const bool on_cpu = device().type() == DeviceType::NAIVE || device().type() == DeviceType::EIGEN;
  EXPECT_TRUE(near(train_briefly(device()), usual, on_cpu ? 0 : 1e-4));
  device().set_deterministic(true);
  EXPECT_TRUE(device().deterministic());
  const Floats first = train_briefly(device());
  for (int run = 0; run < 3; ++run) EXPECT_EQ(train_briefly(device()), first);
  EXPECT_TRUE(near(first, usual, 1e-4));
}

TEST_P(Devices, KeepMemoryLevelOverVaryingBatches) {
  Parameter w({64, 64}, initializers::XavierUniform());
  optimizers::SGD optimizer(1e-4);
  optimizer.add(w);
  const auto train = [&](u32 steps) {
    for (u32 step = 0; step < steps; ++step) {
      graph().clear();
      const u32 batch = 100 + step * 37 % 101;
      optimizer.reset_gradients();
      F::tanh(F::matmul(F::parameter<Node>(w), node(Shape({64}, batch), Floats(64UL * batch, 0.1f)))).backward();
      optimizer.update();
    }
    graph().clear();
    device().wait();
    return device().statistics().bytes_in_use;
  };
  const std::size_t early = train(101);
  EXPECT_LE(train(404), early + 4 * sizeof(float) * 64 * 200);
}

}  // namespace
}  // namespace primitiv::test
