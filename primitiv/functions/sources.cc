#include "primitiv/functions/sources.h"

#include <cmath>
#include <numbers>

#include "primitiv/functions/define.h"
#include "primitiv/model/parameter_state.h"

namespace primitiv {
namespace {

using namespace detail;

/// A node whose value `make` gives, from the device, when it is evaluated.
template <typename Make>
Node source(const char *name, const Shape &shape, Device *device, Graph *graph, Make make, Typing typing = {}) {
  Device *on = &Device::get_reference_or_default(device);
  return apply<Node>(
      {.name = name, .shape = shape, .keep = NO_GRADIENT, .types = TypeRule::exactly(typing), .device = on}, {},
      [on, make = std::move(make)](Forward &) { return make(*on); }, no_backward, graph);
}

Node source(const char *name, const Tensor &value, Graph *graph) {
  return source(
      name, value.shape(), &value.device(), graph, [value](Device &) { return value; }, typing_of(value));
}

void check_count(const char *name, const Shape &shape, std::size_t count) {
  PRIMITIV_REQUIRE(count == shape.size(), "{}: shape {} needs {} values, got {}", name, shape.to_string(), shape.size(),
                   count);
}

void check_probability(float p) {
  PRIMITIV_REQUIRE(p >= 0 && p <= 1, "random::bernoulli: p must be in [0, 1], got {}", p);
}

void check_range(float lower, float upper) {
  PRIMITIV_REQUIRE(lower <= upper, "random::uniform: lower must not exceed upper, got {} and {}", lower, upper);
  PRIMITIV_REQUIRE(std::isfinite(lower) && std::isfinite(upper),
                   "random::uniform: the bounds must be finite, got {} and {}", lower, upper);
}

void check_deviation(const char *name, float sd) {
  PRIMITIV_REQUIRE(sd > 0 && std::isfinite(sd), "{}: sd must be positive and finite, got {}", name, sd);
}

}  // namespace

Tensor Device::identity(std::uint32_t size) {
  PRIMITIV_REQUIRE(size > 0, "identity: the size must be at least 1, got 0");
  const ops::Origin origin("identity");
  const Shape shape{size, size};
  return ops::map(Op::EQUAL, ops::positions(*this, shape, 0), ops::positions(*this, shape, 1));
}

Tensor Device::random_bernoulli(const Shape &shape, float p) {
  check_probability(p);
  const ops::Origin origin("random::bernoulli");
  return ops::map(Op::LESS_EQUAL, ops::uniform(*this, shape), p);
}

Tensor Device::random_uniform(const Shape &shape, float lower, float upper) {
  check_range(lower, upper);
  const ops::Origin origin("random::uniform");
  // Weighing the ends cannot overflow; rounding may still land on one or past it.
  const Tensor u = ops::uniform(*this, shape);
  const Tensor x = ops::map(Op::MAX, (1 - u) * lower + u * upper, std::nextafter(lower, upper));
  return ops::map(Op::MIN, x, upper);
}

// The Box-Muller transform.
Tensor Device::random_normal(const Shape &shape, float mean, float sd) {
  check_deviation("random::normal", sd);
  const ops::Origin origin("random::normal");
  const Tensor radius = functions::sqrt(-2 * functions::log(ops::uniform(*this, shape)));
  const Tensor angle = 2 * std::numbers::pi_v<float> * ops::uniform(*this, shape);
  return mean + sd * radius * functions::cos(angle);
}

Tensor Device::random_log_normal(const Shape &shape, float mean, float sd) {
  check_deviation("random::log_normal", sd);
  const ops::Origin origin("random::log_normal");
  return functions::exp(random_normal(shape, mean, sd));
}

namespace functions {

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
  return record_parameter(parameter, Graph::get_reference_or_default(graph));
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
  return Device::get_reference_or_default(device).random_bernoulli(shape, p);
}

Node bernoulli_node(const Shape &shape, float p, Device *device, Graph *graph) {
  check_probability(p);
  return source("random::bernoulli", shape, device, graph, [=](Device &on) { return on.random_bernoulli(shape, p); });
}

Tensor uniform_tensor(const Shape &shape, float lower, float upper, Device *device) {
  return Device::get_reference_or_default(device).random_uniform(shape, lower, upper);
}

Node uniform_node(const Shape &shape, float lower, float upper, Device *device, Graph *graph) {
  check_range(lower, upper);
  return source("random::uniform", shape, device, graph,
                [=](Device &on) { return on.random_uniform(shape, lower, upper); });
}

Tensor normal_tensor(const Shape &shape, float mean, float sd, Device *device) {
  return Device::get_reference_or_default(device).random_normal(shape, mean, sd);
}

Node normal_node(const Shape &shape, float mean, float sd, Device *device, Graph *graph) {
  check_deviation("random::normal", sd);
  return source("random::normal", shape, device, graph, [=](Device &on) { return on.random_normal(shape, mean, sd); });
}

Tensor log_normal_tensor(const Shape &shape, float mean, float sd, Device *device) {
  return Device::get_reference_or_default(device).random_log_normal(shape, mean, sd);
}

Node log_normal_node(const Shape &shape, float mean, float sd, Device *device, Graph *graph) {
  check_deviation("random::log_normal", sd);
  return source("random::log_normal", shape, device, graph,
                [=](Device &on) { return on.random_log_normal(shape, mean, sd); });
}

Tensor gumbel_tensor(const Shape &shape, float mu, float beta, Device *device) {
  const ops::Origin origin("random::gumbel");
  return mu - beta * log(-log(uniform_tensor(shape, 0, 0.9999999f, device)));
}

Node gumbel_node(const Shape &shape, float mu, float beta, Device *device, Graph *graph) {
  return source("random::gumbel", shape, device, graph,
                [=](Device &on) { return gumbel_tensor(shape, mu, beta, &on); });
}

}  // namespace random
}  // namespace functions
}  // namespace primitiv
