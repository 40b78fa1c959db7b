#include "primitiv/functions/sources.h"

#include "primitiv/autodiff/random.h"
#include "primitiv/functions/define.h"
#include "primitiv/graph/recording.h"
#include "primitiv/model/parameter_state.h"

namespace primitiv::functions {
namespace {

using namespace detail;

using ops::Distribution;

Node source(const char *name, const Tensor &value, Graph *graph) {
  const Signature signature{name, value.shape(), TypeRule::exactly(typing_of(value)), &value.device(), graph};
  return apply<Node>(signature, autodiff::Input{value}, {});
}

Node random_source(Distribution distribution, float a, float b, const Shape &shape, Device *device, Graph *graph) {
  ops::check_distribution(distribution, a, b);
  Device *on = &Device::get_reference_or_default(device);
  const Signature signature{name_of(distribution), shape, TypeRule::exactly({}), on, graph};
  return apply<Node>(signature, autodiff::RandomSource{distribution, a, b, shape, on}, {});
}

void check_count(const char *name, const Shape &shape, std::size_t count) {
  PRIMITIV_REQUIRE(count == shape.size(), "{}: shape {} needs {} values, got {}", name, shape.to_string(), shape.size(),
                   count);
}

}  // namespace

Tensor input_tensor(const Shape &shape, const std::vector<float> &data, Device *device) {
  check_count("input", shape, data.size());
  return ops::upload(Device::get_reference_or_default(device), shape, data.data());
}

Node input_node(const Tensor &value, Graph *graph) { return source("input", value, graph); }

Node input_node(const Shape &shape, const std::vector<float> &data, Device *device, Graph *graph) {
  return source("input", input_tensor(shape, data, device), graph);
}

Tensor input_bytes_tensor(const Shape &shape, const std::vector<std::uint8_t> &data, Device *device) {
  check_count("input_bytes", shape, data.size());
  const ops::Origin origin("input_bytes");
  return ops::upload(Device::get_reference_or_default(device), shape, Type::U8, data.data());
}

Node input_bytes_node(const Shape &shape, const std::vector<std::uint8_t> &data, Device *device, Graph *graph) {
  return source("input_bytes", input_bytes_tensor(shape, data, device), graph);
}

Tensor input_ids_tensor(const Shape &shape, const std::vector<u32> &data, Device *device) {
  check_count("input_ids", shape, data.size());
  const u32 largest = std::ranges::max(data);
  PRIMITIV_REQUIRE(largest < plan::INDEX_LIMIT, "input_ids: an id must be below {}, got {}", plan::INDEX_LIMIT,
                   largest);
  const ops::Origin origin("input_ids");
  return ops::cast(ops::indices(Device::get_reference_or_default(device), shape, data), Type::U32);
}

Node input_ids_node(const Shape &shape, const std::vector<u32> &data, Device *device, Graph *graph) {
  return source("input_ids", input_ids_tensor(shape, data, device), graph);
}

Tensor parameter_tensor(Parameter &parameter) {
  ParameterState::check("parameter", parameter);
  return with_result_type(parameter.value(), {ops::type_of(parameter.value()), true});
}

Node parameter_node(Parameter &parameter, Graph *graph) {
  return record_parameter(NodeInternals::state_of(Graph::get_reference_or_default(graph)), parameter);
}

Tensor constant_tensor(const Shape &shape, float k, Device *device) {
  return ops::constant(Device::get_reference_or_default(device), shape, k);
}

Node constant_node(const Shape &shape, float k, Device *device, Graph *graph) {
  return source("constant", constant_tensor(shape, k, device), graph);
}

Tensor zeros_tensor(const Shape &shape, Device *device) { return constant_tensor(shape, 0, device); }
Node zeros_node(const Shape &shape, Device *device, Graph *graph) { return constant_node(shape, 0, device, graph); }
Tensor ones_tensor(const Shape &shape, Device *device) { return constant_tensor(shape, 1, device); }
Node ones_node(const Shape &shape, Device *device, Graph *graph) { return constant_node(shape, 1, device, graph); }

Tensor identity_tensor(std::uint32_t size, Device *device) {
  return Device::get_reference_or_default(device).identity(size);
}

Node identity_node(std::uint32_t size, Device *device, Graph *graph) {
  return source("identity", identity_tensor(size, device), graph);
}

namespace random {

Tensor bernoulli_tensor(const Shape &shape, float p, Device *device) {
  return ops::sample(Device::get_reference_or_default(device), shape, Distribution::BERNOULLI, p, 0);
}

Node bernoulli_node(const Shape &shape, float p, Device *device, Graph *graph) {
  return random_source(Distribution::BERNOULLI, p, 0, shape, device, graph);
}

Tensor uniform_tensor(const Shape &shape, float lower, float upper, Device *device) {
  return ops::sample(Device::get_reference_or_default(device), shape, Distribution::UNIFORM, lower, upper);
}

Node uniform_node(const Shape &shape, float lower, float upper, Device *device, Graph *graph) {
  return random_source(Distribution::UNIFORM, lower, upper, shape, device, graph);
}

Tensor normal_tensor(const Shape &shape, float mean, float sd, Device *device) {
  return ops::sample(Device::get_reference_or_default(device), shape, Distribution::NORMAL, mean, sd);
}

Node normal_node(const Shape &shape, float mean, float sd, Device *device, Graph *graph) {
  return random_source(Distribution::NORMAL, mean, sd, shape, device, graph);
}

Tensor log_normal_tensor(const Shape &shape, float mean, float sd, Device *device) {
  return ops::sample(Device::get_reference_or_default(device), shape, Distribution::LOG_NORMAL, mean, sd);
}

Node log_normal_node(const Shape &shape, float mean, float sd, Device *device, Graph *graph) {
  return random_source(Distribution::LOG_NORMAL, mean, sd, shape, device, graph);
}

Tensor gumbel_tensor(const Shape &shape, float mu, float beta, Device *device) {
  return ops::sample(Device::get_reference_or_default(device), shape, Distribution::GUMBEL, mu, beta);
}

Node gumbel_node(const Shape &shape, float mu, float beta, Device *device, Graph *graph) {
  return random_source(Distribution::GUMBEL, mu, beta, shape, device, graph);
}

}  // namespace random

}  // namespace primitiv::functions
