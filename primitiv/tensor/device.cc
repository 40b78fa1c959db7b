#include "primitiv/tensor/device.h"

#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/traced_call.h"
#include "primitiv/tensor/promotion.h"
#include "primitiv/tensor/random.h"

namespace primitiv {
namespace {

std::atomic<Device *> default_device = nullptr;

}  // namespace

Device::Device(std::shared_ptr<detail::Runtime> runtime) : runtime_(std::move(runtime)) {}

Device::~Device() {
  Device *self = this;
  default_device.compare_exchange_strong(self, nullptr);
  if (detail::context.observer != nullptr) detail::context.observer->forget(*this);
  runtime_->abandon();
}

void Device::set_default(Device &device) { default_device = &device; }

Device &Device::get_default() {
  Device *device = default_device;
  PRIMITIV_REQUIRE(device != nullptr, "Device: there is no default device; call Device::set_default first");
  return *device;
}

std::string Device::description() const { return runtime_->backend().description(); }

void Device::dump_description() const { fmt::print(stderr, "{}\n", description()); }

Device::Statistics Device::statistics() const {
  const plan::Counts counts = runtime_->counts();
  const plan::Pool::Usage usage = runtime_->usage();
  return {counts.launches, counts.compilations,          counts.hits,
          counts.misses,   usage.in_use * sizeof(float), usage.peak * sizeof(float)};
}

void Device::wait() { runtime_->wait(); }

void Device::set_seed(std::uint32_t seed) {
  runtime_->change_modes([&](plan::Modes &modes) {
    modes.seed = seed;
    modes.draws = 0;
  });
}

void Device::set_deterministic(bool deterministic) {
  runtime_->change_modes([&](plan::Modes &modes) { modes.deterministic = deterministic; });
}

bool Device::deterministic() const { return runtime_->modes().deterministic; }

void Device::set_precision(Precision precision) {
  runtime_->change_modes([&](plan::Modes &modes) { modes.precision = precision; });
}

Precision Device::precision() const { return runtime_->precision(); }

Tensor Device::new_tensor_by_constant(const Shape &shape, float k) { return ops::constant(*this, shape, k); }

Tensor Device::new_tensor_by_array(const Shape &shape, const float values[]) {
  PRIMITIV_REQUIRE(values != nullptr, "Tensor: the array of values for {} is null", shape.to_string());
  return ops::upload(*this, shape, values);
}

Tensor Device::new_tensor_by_vector(const Shape &shape, const std::vector<float> &values) {
  PRIMITIV_REQUIRE(values.size() == shape.size(), "Tensor: shape {} needs {} values, got {}", shape.to_string(),
                   shape.size(), values.size());
  return ops::upload(*this, shape, values.data());
}

Tensor Device::copy_tensor(const Tensor &x) {
  if (&x.device() == this) return x;
  if (ops::is_tracing()) return ops::note_composed_call(ops::traced::Transfer{}, {x}, [&] { return copy_tensor(x); });
  const ops::Origin origin("copy");
  return detail::with_result_type(ops::upload(*this, x.shape(), ops::download(x).data()), detail::typing_of(x));
}

Tensor Device::identity(std::uint32_t size) {
  PRIMITIV_REQUIRE(size > 0, "identity: the size must be at least 1, got 0");
  const ops::Origin origin("identity");
  const Shape shape{size, size};
  return ops::map(ops::Op::EQUAL, ops::positions(*this, shape, 0), ops::positions(*this, shape, 1));
}

Tensor Device::random_bernoulli(const Shape &shape, float p) {
  return ops::sample(*this, shape, ops::Distribution::BERNOULLI, p, 0);
}

Tensor Device::random_uniform(const Shape &shape, float lower, float upper) {
  return ops::sample(*this, shape, ops::Distribution::UNIFORM, lower, upper);
}

Tensor Device::random_normal(const Shape &shape, float mean, float sd) {
  return ops::sample(*this, shape, ops::Distribution::NORMAL, mean, sd);
}

Tensor Device::random_log_normal(const Shape &shape, float mean, float sd) {
  return ops::sample(*this, shape, ops::Distribution::LOG_NORMAL, mean, sd);
}

}  // namespace primitiv
