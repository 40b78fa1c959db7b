// A program written against release 0.5.0, which uses its public names but for those of MPI and of GPUs' devices. It
// must go on compiling and passing as it stands: add a program for a later release, and leave this one alone.
#include <primitiv/primitiv.h>
#include <primitiv/version.h>

#include <deque>
#include <filesystem>
#include <iostream>

using namespace primitiv;
namespace F = primitiv::functions;
namespace I = primitiv::initializers;
namespace O = primitiv::optimizers;
using Floats = std::vector<float>;
using Ids = std::vector<std::uint32_t>;

namespace {

int failures = 0;

#define EXPECT(...) expect(__VA_ARGS__, __LINE__)

void expect(bool holds, int line) {
  if (!holds) std::cerr << "line " << line << " fails\n";
  failures += !holds;
}

template <typename Var>
void expect(const Var &x, const Floats &expected, int line) {
  const Floats actual = x.to_vector();
  expect(std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(),
                    [](float a, float b) { return std::abs(a - b) < 1e-3f; }),
         line);
}

template <typename Var>
void use_elementwise() {
  const Var x = F::input<Var>({2}, {-1, 2}), one = F::ones<Var>({}), zero = F::zeros<Var>({});
  EXPECT(F::add(x, x) + F::subtract(1, x) * F::multiply(x, 2) / F::divide(x, x) - (+x), {-5, -2});
  EXPECT(F::pow(F::abs(x), 2) + F::pown(F::positive(x), 3) + F::negative(x), {1, 10});
  EXPECT(F::concat({F::sqrt(4 * one), F::rsqrt(4 * one), F::exp(one), F::expm1(one), F::log(one), F::log1p(one)}, 0),
         {2, 0.5, 2.718, 1.718, 0, 0.693});
  EXPECT(
      F::concat({F::sin(one), F::cos(one), F::tan(one), F::tanh(one), F::erf(one), F::sigmoid(zero), F::softplus(zero)},
                0),
      {0.841, 0.540, 1.557, 0.762, 0.843, 0.5, 0.693});
  EXPECT(F::concat({F::relu(x), F::lrelu(x), F::prelu(x, 0.5), F::elu(x, 1), F::selu(x)}, 0),
         {0, 2, -0.01, 2, -0.5, 2, -0.632, 2, -1.111, 2.101});
  EXPECT(F::concat({F::gelu(one), F::gelu_tanh(one), F::silu(one), F::floor(x / 4), F::sign(x)}, 0),
         {0.841, 0.841, 0.731, -1, 0, -1, 1});
  EXPECT(F::stop_gradient(F::copy(F::dropout(x, 0.5, false))), {-1, 2});
  EXPECT(F::concat({F::maximum(x, 0), F::minimum(0, x), F::clamp(x, 0, 1), F::where(F::less(x, 0), 7, x)}, 0),
         {0, 2, -1, 0, 0, 1, 7, 2});
  EXPECT(F::equal(x, 2) + F::not_equal(x, x) + F::less_equal(x, 2) + F::greater(x, 2) + F::greater_equal(x, 2), {1, 3});
  EXPECT(F::random::bernoulli<Var>({}, 1) + F::random::uniform<Var>({}, 2, 2) + F::random::normal<Var>({}, 3, 1e-6) +
             F::random::log_normal<Var>({}, 0, 1e-6) + F::random::gumbel<Var>({}, 4, 0) + F::constant<Var>({}, 5),
         {16});
}

template <typename Var>
void use_matrices() {
  const Var m = F::input<Var>({2, 2}, {1, 2, 3, 4}), v = F::input<Var>({2}, {1, 3}), unit = F::identity<Var>(2);
  const Var ones = F::ones<Var>({2}), one = F::ones<Var>({}), samples = F::input<Var>(Shape({}, 2), {1, 3});
  EXPECT(F::matmul(m, v) + F::linear(v, unit, v) + F::batched_matmul(unit, v), {13, 23});
  EXPECT(F::transpose(m) + F::permute_dims(m, {1, 0}) + F::flip(m, 0) + F::tril(m) + F::triu(m, 1), {5, 9, 11, 15});
  EXPECT(F::pick(m, {1}, 1) + F::slice(m, 1, 0, 1) + F::split(m, 1, 2)[0] + F::embedding(m, {1}), {8, 12});
  EXPECT(F::reshape(F::flatten(m), {2, 2}) + F::broadcast(v, 1, 2) + F::pad(v, 1, 0, 1, 9), {3, 8, 13, 16});
  EXPECT(F::gather(v, one, 0) + F::topk(v, 1, 0).values + F::topk(v, 1, 0).indices, {7});
  EXPECT(F::concat({F::sum(v, 0), F::mean(v, 0), F::max(v, 0), F::min(v, 0), F::logsumexp(ones, 0)}, 0),
         {4, 2, 3, 1, 1.693});
  EXPECT(F::sum(std::vector{v, v}) + F::mean(std::deque{v, ones}) + F::softmax(ones, 0) + F::log_softmax(ones, 0),
         {2.807, 7.807});
  EXPECT(F::softmax_cross_entropy(ones, ones / 2, 0) + F::softmax_cross_entropy(ones, Ids{0}, 0) +
             F::sequence_cross_entropy(ones, {1}, 5) + F::sigmoid_cross_entropy(0 * ones, ones) +
             F::mean_squared_error(v, ones),
         {4.773});
  EXPECT(
      F::batch::concat({F::batch::sum(samples), F::batch::mean(samples), F::batch::pick(samples, {1}),
                        F::batch::slice(samples, 0, 1), F::batch::split(samples, 2)[1], F::batch::normalize(samples)}),
      {4, 2, 3, 1, 3, -0.707, 0.707});
  EXPECT(F::conv2d(m, unit, 0, 0, 1, 1, 1, 1) + F::max_pool2d(m, 2, 2, 0, 0, 1, 1) + F::avg_pool2d(m, 2, 2, 0, 0, 1, 1),
         {11.5});
  EXPECT(F::conv_transpose2d(m, one, 0, 0, 1, 1, 1, 1), {1, 2, 3, 4});
  EXPECT(F::layer_norm(v, ones, v, 0) + F::rms_norm(ones, v), {1, 7});
  const auto [mean, variance] = F::batch_moments(samples, 0);
  EXPECT(F::batch_norm(samples, one, one, F::Moments<Var>{mean, variance}, 0) + F::batch_norm(samples, one, one, 0),
         {0, 4});
  EXPECT(F::attention(0 * v, m, m, F::AttentionOptions{1, false, 0, 1}, F::input<Var>({2}, {0, 1})), {3, 4});
}

void use_values(Device &device, Graph &graph) {
  Shape shape({2, 3}, 4);
  shape.update_dim(1, 5);
  shape.update_batch(2);
  EXPECT(shape.to_string() == "[2,5]x2" && shape.dims() == Ids{2, 5} && shape[2] == 1 &&
         shape.depth() < Shape::MAX_DEPTH);
  EXPECT(shape.volume() * shape.batch() == shape.size() && shape.lower_volume(1) == 2 && shape.has_batch() &&
         shape.is_matrix());
  EXPECT(shape.has_same_dims(shape.resize_batch(1)) && shape.has_same_loo_dims(shape.resize_dim(0, 1), 0) &&
         shape.has_compatible_batch({}) && !shape.is_scalar() && !shape.is_column_vector());

  const float numbers[] = {5, 7};
  Tensor x = device.copy_tensor(device.new_tensor_by_array({2}, numbers));
  x.inplace_add(device.new_tensor_by_constant({2}, 1))
      .inplace_subtract(device.new_tensor_by_vector({2}, {0, 9}))
      .inplace_multiply_const(2);
  EXPECT(x.reshape({1, 2}).flatten(), {12, -2});
  EXPECT(x.argmax(0) == Ids{0} && x.argmin(0) == Ids{1} && x.allocated_size() >= 8 && &x.device() == &device);
  x.reset(1);
  x.reset_by_array(numbers);
  x.reset_by_vector({2, 3});
  EXPECT(x *= 2, {4, 6});
  x.invalidate();
  try {
    x.check_valid();
    EXPECT(false);
  } catch (const Error &error) {
    EXPECT(!x.valid() && std::strlen(error.what()) > 0 && std::is_base_of_v<Error, NotImplementedError>);
  }

  graph.clear();
  const Node y = F::input_node({}, {3}, &device, &graph) * 2;
  EXPECT(y.valid() && &y.graph() == &graph && y.operator_id() == 1 && y.value_id() == 0 && graph.num_operators() == 2);
  EXPECT(graph.forward(y).to_float() == 6 && graph.get_shape(y) == y.shape() && &graph.get_device(y) == &y.device());
  set_checking(true);
  std::ostringstream text;
  text << y << y.shape() << F::zeros_tensor({}, nullptr) << Model() << graph.dump("dot") << PRIMITIV_VERSION;
  EXPECT(checking() && text.str().starts_with("Node []x1"));
  set_checking(false);

  device.set_seed(1);
  device.set_deterministic(true);
  for (const Precision precision : {Precision::TF32, Precision::TF32X3, Precision::FP32})
    device.set_precision(precision);
  device.wait();
  const auto [launches, compiled, hits, misses, in_use, peak] = device.statistics();
  EXPECT(launches > compiled && hits + misses > 0 && peak >= in_use && device.deterministic() &&
         device.precision() == Precision::FP32);
  devices::Eigen cpu(1);
  cpu.set_threads(1);
  EXPECT(cpu.threads() == 1 && cpu.type() == DeviceType::EIGEN && devices::Naive(1).description().starts_with("Naive"));
  float product = 0;
  Blas("eigen").sgemm(Layout::ROW_MAJOR, false, true, 1, 1, 2, 1, numbers, 2, numbers, 2, 0, &product, 1);
  EXPECT(product == 74);
}

struct Doubling : Operator {
  std::string name() const override { return "doubling"; }
  std::uint32_t num_arguments() const override { return Operator::NONZERO; }
  std::uint32_t num_returns() const override { return 1; }
  bool has_inner_values() const override { return false; }
  void forward_shape(const std::vector<const Shape *> &x, const std::vector<Shape *> &y) const override {
    *y[0] = *x[0];
  }
  void forward(const std::vector<const Tensor *> &x, const std::vector<Tensor *> &y) const override {
    *y[0] = *x[0] * 2;
  }
  void backward(const std::vector<const Tensor *> &, const std::vector<const Tensor *> &,
                const std::vector<const Tensor *> &gy, const std::vector<Tensor *> &gx) const override {
    *gx[0] += *gy[0] * 2;
  }
};

struct Summing : Optimizer {
  void configure_parameter(Parameter &p) override { p.add_stats("sum", p.shape()); }
  void update_parameter(float scale, Parameter &p) override { p.value() -= scale * (p.stats("sum") += p.gradient()); }
};

struct Threes : Initializer {
  void apply(Tensor &x) const override { x.reset(3); }
};

void use_training(const std::string &file) {
  Parameter p({2, 2}, I::Identity());
  const std::shared_ptr<Initializer> initializers[] = {
      std::make_shared<I::Constant>(1),          std::make_shared<I::Uniform>(0, 1),
      std::make_shared<I::Normal>(0, 1),         std::make_shared<I::XavierUniform>(),
      std::make_shared<I::XavierNormal>(2),      std::make_shared<I::XavierUniformConv2D>(),
      std::make_shared<I::XavierNormalConv2D>(), std::make_shared<Threes>()};
  for (const auto &initializer : initializers) p.init({}, *initializer);
  const auto loss = [&] {
    return Graph::get_default().add_operator(std::make_unique<Doubling>(), {F::parameter<Node>(p)})[0];
  };
  const GradientReport report = check_gradients(loss, {&p}, GradientCheckOptions{1e-3, 8});
  EXPECT(report.ok() && report.in_double && report.checked == 1 && report.kinks == 0 && report.error <= 1);
  EXPECT(report.parameter == 0 && report.element == 0 && report.shape == Shape() && report.analytic == 2 &&
         report.numeric > 1.9);

  O::SGD sgd(0.5);
  O::MomentumSGD momentum(0.5, 0.5);
  O::AdaGrad adagrad(1, 0);
  O::RMSProp rmsprop(1, 0, 0);
  O::AdaDelta adadelta(0, 4.0f / 3);
  O::Adam adam(1, 0.5, 0.5, 0);
  O::AdamW adamw(1, 0.5, 0.5, 0, 0);
  Summing summing;
  summing.set_learning_rate_scaling(0.5);
  for (Optimizer *optimizer :
       std::initializer_list<Optimizer *>{&sgd, &momentum, &adagrad, &rmsprop, &adadelta, &adamw, &summing, &adam}) {
    p.init({}, Floats{3});
    optimizer->add(p);
    optimizer->reset_gradients();
    loss().backward();
    optimizer->update();
    EXPECT(p.value(), {2});
  }
  EXPECT(sgd.eta() + momentum.momentum() + adagrad.eps() + rmsprop.alpha() + adadelta.rho() + adam.beta1() +
             adam.beta2() ==
         2);
  adam.set_weight_decay(0.5);
  adam.exempt_from_decay(p);
  adam.set_gradient_clipping(4);
  adam.set_schedule(O::warmup_schedule(1, O::cosine_schedule(2, 0)));
  EXPECT(adam.get_schedule()(2) == O::step_schedule(2, 0.5)(2) &&
         adam.get_gradient_clipping() * adam.get_weight_decay() == 2);

  Model model, inner;
  inner.add("p", p);
  model.add("inner", inner);
  model.set_frozen(true);
  EXPECT(p.frozen() && model.get_trainable_parameters().empty() &&
         &model.get_submodel("inner").get_parameter("p") == &p);
  p.set_frozen(false);
  nn::Team team;
  nn::Batches batches(3, 2);
  nn::Run run(model, adam, &batches, &team);
  run.settings["size"] = 1;
  run.history["loss"] = {1};
  EXPECT(team.share(batches.next()) == Ids{0, 1} && team.sum(2) == 2 && team.rank() + team.size() == 1);
  team.broadcast(model);
  team.average_gradients(model, 2);
  EXPECT(nn::Autosave(run, file, 60).after_step(true) == 0);
  adam.set_epoch(9);
  batches.set_position(0);
  run.load(file);
  EXPECT(adam.get_epoch() == 1 && batches.position() + batches.per_epoch() == 3 && p.has_stats("Adam.m1"));
  adam.save(file);
  adamw.load(file);
  std::unordered_map<std::string, std::uint32_t> uints;
  std::unordered_map<std::string, float> floats;
  adamw.get_configs(uints, floats);
  sgd.set_configs(uints, floats);
  EXPECT(sgd.get_weight_decay() == 0.5 && sgd.get_learning_rate_scaling() == 1);
  model.save(file, false);
  model.load(file);
  p.save(file);
  p.load(file, true, p.device());
  EXPECT(model.get_all_parameters().at({"inner", "p"})->value(), {2});

  const nn::DeviceData data(F::input<Tensor>(Shape({2}, 2), {1, 2, 4, 3}));
  nn::Meter meter;
  meter.add_hits(data.batch<Tensor>({1, 0}), nn::labels_at({0, 0}, {1, 0}));
  meter.add(F::ones<Node>({}), 2);
  EXPECT(team.mean(meter) == meter.mean() && meter.sum() == 3 && meter.count() == 2 * data.size());
  meter.reset();
}

void use_layers(const std::string &file) {
  nn::Embedding embedding(5, 4);
  nn::Linear linear(4, 4, true);
  nn::LayerNorm layer_norm(4, true, 1e-5f);
  nn::BatchNorm batch_norm(4, nn::BatchNormOptions{0, 0.1f, 1e-5f});
  nn::Dropout dropout(0.5f);
  nn::LSTM lstm(4, 2, nn::RecurrentOptions{1, 0, true});
  nn::GRU gru(4, 4);
  nn::MultiHeadAttention attention(4, 2, nn::MultiHeadAttentionOptions{false, 0, true});
  nn::TransformerBlock block(4, 2, nn::TransformerOptions{true, 0, 8, nn::Activation::GELU, false, true});
  nn::Conv2d conv(1, 2, {3, 1}, {1, {1, 0}, 1, true});
  nn::RecurrentState<Node> state;
  dropout.set_training(false);
  const Node x = gru(lstm(dropout(batch_norm(layer_norm(linear(embedding.lookup<Node>({1, 2, 3}, 3))))), state));
  const Node y = conv(block(attention.attend(attention(x), x)));
  y.backward();
  EXPECT(y.shape() == Shape({4, 3, 2}) && state.h.size() + state.c.size() == 4 && !dropout.training());
  EXPECT(conv.bias.gradient(), {12, 12});
  EXPECT(batch_norm.running_mean.frozen() && batch_norm.running_var.frozen() &&
         block.self_attn.in_proj_weight.shape()[0] == 12);
  EXPECT(block.linear1.weight.shape()[0] == 8 && block.linear2.bias.valid() && block.norm1.weight.valid() &&
         block.norm2.bias.valid() && attention.out_proj.bias.valid() && attention.in_proj_bias.valid());

  const io::Array array{io::ElementType::U8, {2, 3}, {1, 2, 3, 4, 5, 6}};
  io::write_npy(file, array);
  EXPECT(io::read_npy(file) == array && array.to_floats({1}) == Floats{4, 5, 6} && array.to_ids().size() == 6);
  EXPECT(io::to_batch(io::to_array(io::to_tensor(array))), array.to_floats());
  io::write_safetensors(file, {{"net.weight", array}});
  EXPECT(io::read_tensors(file).at("net.weight").shape() == Shape({2, 3}) && io::read_safetensors(file).size() == 1);
  Parameter weight({2, 3}, I::Constant(0));
  Model model;
  model.add("weight", weight);
  const nn::PyTorchReport report =
      nn::load_pytorch(model, file, nn::PyTorchOptions{true, [](const std::string &key) { return key.substr(4); }});
  EXPECT(report.ok() && report.missing.empty() && report.unexpected.empty() && report.misshapen.empty());
  EXPECT(weight.value(), {1, 4, 2, 5, 3, 6});
  static_assert(std::is_same_v<decltype(io::read_mnist("").train.images), decltype(io::read_idx(""))>);
}

}  // namespace

int main() try {
  const std::string file = "release_0_5.scratch";
  for (const char *spec : {"naive", "eigen"}) {
    const std::unique_ptr<Device> device = make_device(spec);
    Device::set_default(*device);
    Graph graph;
    Graph::set_default(graph);
    use_elementwise<Node>();
    use_elementwise<Tensor>();
    use_matrices<Node>();
    use_matrices<Tensor>();
    use_values(*device, graph);
    std::filesystem::remove(file);
    use_training(file);
    use_layers(file);
  }
  std::filesystem::remove(file);
  return failures > 0 ? 1 : 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
