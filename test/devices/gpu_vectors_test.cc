// Which accesses the generated kernels make. Nothing is compiled or run.
#include "test/devices/kernel_forms.h"

namespace primitiv::test {
namespace {

/// The kernels for what `record` makes of 16-bit columns, float sums and indices, on a GPU that adds vectors.
template <typename Record>
std::string sources_of(const Shape &indices, Record record) {
  devices::gpu::Hardware hardware = offline_gpu();
  hardware.dialect = devices::gpu::Dialect::CUDA;
  hardware.adds_vectors = true;
  std::mutex mutex;
  std::string sources;
  OfflineDevice device(hardware, [&](const std::string &source, std::uint32_t) {
    const std::lock_guard lock(mutex);
    sources += source.substr(source.rfind("LOOP_KERNEL"));
  });
  const auto stored = [&](const Shape &shape, plan::Type type) {
    return ops::resident(ops::constant(device, shape, 1, type));
  };
  const Tensor table = stored({64, 1024}, plan::Type::BF16), sums = stored({64, 9}, plan::Type::F32);
  const Tensor index = stored(indices, plan::Type::F32);
  sources.clear();
  const Tensor result = record(table, sums, index);
  device.wait();
  return sources;
}

TEST(GpuVectors, ServeGathersAndScattersOnlyWhereTheyShareAnIndex) {
  const auto gather = [](const Tensor &x, const Tensor &, const Tensor &index) { return ops::gather(x, index, 1); };
  const auto put = [](const Tensor &x, const Tensor &, const Tensor &index) { return ops::put(x, x, index, 1); };
  const auto add = [](const Tensor &x, const Tensor &sums, const Tensor &index) {
    return ops::scatter_add(sums, x, index, 1);
  };
  const Shape shared{1, 1024}, each{64, 1024};
  EXPECT_CONTAINS(sources_of(shared, gather), "LOAD_WORDS4(");
  EXPECT_CONTAINS(sources_of(each, gather), "LOAD_BITS16(");
  EXPECT_CONTAINS(sources_of(shared, put), ") STORE_WORDS4(");
  EXPECT_CONTAINS(sources_of(each, put), ") STORE_BITS16(");
  EXPECT_CONTAINS(sources_of(shared, add), "ADD4_ATOMICALLY(");
  EXPECT_CONTAINS(sources_of(each, add), "ADD_ATOMICALLY(");
}

}  // namespace
}  // namespace primitiv::test
