// One rank's side of the cases in mpi_test.py: primitiv-test-ranks CASE DEVICE [FILE]. A case prints "passed" or
// throws.
#include <primitiv/distributed/world.h>
#include <primitiv/model/parameter_state.h>
#include <primitiv/primitiv.h>

#include <algorithm>
#include <csignal>
#include <functional>

using namespace primitiv;
namespace F = functions;
using Floats = std::vector<float>;
using Ids = std::vector<unsigned>;

#define CHECK(condition) \
  if (!(condition)) PRIMITIV_THROW_ERROR("failed: " #condition)

namespace {

/// Nine samples in batches of four give uneven shares, and in the last batch empty ones.
struct Training {
  Training(nn::Team &team, unsigned seed, float dropout) : team(team), dropout(dropout) {
    Device::get_default().set_seed(seed);
    w.init({3, 3}, initializers::XavierUniform());
    b.init({3}, initializers::Normal(0, 1));
    last_input.init({3}, initializers::Constant(0));
    detail::ParameterState::freeze_for_good(last_input);
    model.add("w", w);
    inner.add("tied", w);
    model.add("inner", inner);
    model.add("b", b);
    model.add("last input", last_input);
    team.broadcast(model);
    optimizer.add(model);
    optimizer.set_gradient_clipping(0.2f);
    optimizer.set_weight_decay(0.01f);
  }

  void step(int count) {
    for (int i = 0; i < count; ++i) {
      const Ids ids = team.share(batches.next());
      optimizer.reset_gradients();
      if (ids.empty()) {
        w.gradient().reset(NAN);
      } else {
        Floats inputs;
        for (const unsigned id : ids)
          inputs.insert(inputs.end(), {std::sin(id + 1.0f), std::cos(id * 2.0f), id / 9.0f});
        last_input.value().reset_by_array(inputs.data());
        const Node x = F::input<Node>(Shape({3}, ids.size()), inputs);
        const Node h = F::dropout(F::tanh(F::matmul(F::parameter<Node>(w), x)), dropout, dropout > 0);
        const Node scores = F::matmul(F::parameter<Node>(w), h) + F::parameter<Node>(b);
        const Node losses = F::softmax_cross_entropy(scores, nn::labels_at({0, 1, 2, 2, 1, 0, 0, 0, 1}, ids), 0);
        meter.add(losses);
        F::batch::mean(losses).backward();
        Graph::get_default().clear();
      }
      team.average_gradients(model, ids.size());
      optimizer.update();
    }
  }

  Floats values() const { return F::concat({F::flatten(w.value()), b.value(), last_input.value()}, 0).to_vector(); }

  nn::Team &team;
  float dropout;
  Parameter w, b, last_input;
  Model model, inner;
  optimizers::MomentumSGD optimizer{0.1f};
  nn::Batches batches{9, 4, 1};
  nn::Meter meter;
  nn::Run run{model, optimizer, &batches, &team};
};

bool is_same_on_all(nn::Team &team, const Floats &values) {
  double differing = 0;
  for (const float value : values) differing += team.sum(team.rank() == 0 ? value : 0) != value ? 1 : 0;
  return team.sum(differing) == 0;
}

bool is_near(const Floats &a, const Floats &b) {
  return std::ranges::equal(a, b, [](float x, float y) { return std::abs(x - y) <= 1e-5; });
}

void match_one_process(nn::Team &world) {
  nn::Team alone;
  Training reference(alone, 1, 0);
  const Floats start = reference.values();
  reference.step(50);
  Training shared(world, 1 + world.rank(), 0);
  CHECK(shared.values() == start);
  shared.step(50);
  CHECK(!is_near(shared.values(), start));
  CHECK(is_near(shared.values(), reference.values()));
  CHECK(is_same_on_all(world, shared.values()));
  CHECK(std::abs(world.mean(shared.meter) - reference.meter.mean()) < 1e-5);
}

void draw_different_masks(nn::Team &world) {
  const Training training(world, 1, 0);
  CHECK(!is_same_on_all(world, F::dropout(F::ones<Tensor>({64}), 0.5f, true).to_vector()));
}

void exchange_several_messages(nn::Team &world) {
  devices::Naive other;
  const float own = world.rank() + 1.0f;
  Parameter big({9'000'001}, initializers::Constant(own)), tiny({2}, {-0.0f, 1e-40f * own}), far({}, {own}, other);
  tiny.add_stats("m", {});
  tiny.stats("m").reset(own);
  Model model;
  model.add("big", big);
  model.add("far", far);
  model.add("tiny", tiny);
  world.broadcast(model);
  CHECK(big.value().to_vector().back() == 1 && far.value().to_float() == 1 && tiny.stats("m").to_float() == 1);
  CHECK(std::signbit(tiny.value().to_vector()[0]) && tiny.value().to_vector()[1] == 1e-40f);
  for (Parameter *parameter : {&big, &tiny, &far}) parameter->gradient().reset(4 * own);
  world.average_gradients(model, world.rank() == 0 ? 3 : 1);
  for (Parameter *parameter : {&big, &tiny, &far}) CHECK(parameter->gradient().to_vector().back() == 5);
  CHECK(&far.gradient().device() == &other);
}

void keep_types(nn::Team &world) {
  const float own = world.rank() + 1.0f;
  for (const ElementType type : {ElementType::BF16, ElementType::F16}) {
    Parameter w({3}, {1.5f * own, -0.25f, 96 * own});
    Model model;
    model.add("w", w);
    model.cast(type);
    world.broadcast(model);
    CHECK(w.type() == type && w.value().to_vector() == Floats({1.5f, -0.25f, 96}));
    // The mean needs more bits than either type has.
    w.gradient().reset(world.rank() == 0 ? 1 : 0x1p-14f);
    world.average_gradients(model, 1);
    CHECK(w.gradient().to_vector() == Floats(3, 0.5f + 0x1p-15f));
  }
}

void resume_exactly(nn::Team &world, const std::string &file) {
  Training unbroken(world, 1, 0.5f);
  unbroken.step(10);
  {
    Training first(world, 1, 0.5f);
    nn::Autosave autosave(first.run, file);
    first.step(4);
    if (world.rank() == 1) std::raise(SIGTERM);
    CHECK(autosave.after_step() == SIGTERM);
  }
  Training second(world, 2, 0.5f);
  const nn::Autosave autosave(second.run, file);
  second.step(6);
  CHECK(second.values() == unbroken.values());
}

/// Takes four more steps of the run in the file, whatever number of ranks saved it.
void continue_run(nn::Team &world, const std::string &file) {
  nn::Team alone;
  Training reference(alone, 1, 0), shared(world, 1, 0);
  nn::Autosave autosave(shared.run, file);
  shared.step(4);
  CHECK(autosave.after_step(true) == 0);
  reference.step(static_cast<int>(shared.optimizer.get_epoch()));
  CHECK(is_near(shared.values(), reference.values()));
  if (world.rank() == 0) std::printf("%u steps\n", shared.optimizer.get_epoch());
}

void differ_in_shape(nn::Team &world) {
  Parameter w(world.rank() == 0 ? Shape({2, 3}) : Shape({3, 2}), initializers::Constant(0));
  Model model;
  model.add("w", w);
  world.broadcast(model);
}

/// Rank 1 does something else in the middle of training, and leaves if that returns true.
void stray(nn::Team &world, const std::function<bool(Training &)> &action) {
  Training training(world, 1, 0);
  training.step(2);
  if (world.rank() == 1) std::fprintf(stderr, "straying\n");
  if (world.rank() != 1 || !action(training)) training.step(2);
}

}  // namespace

int main(int argc, char **argv) try {
  mpi::World world;
  const std::string name = argv[1], file = argc > 3 ? argv[3] : "";
  const auto device = world.make_device(argv[2]);
  device->set_deterministic(true);
  Device::set_default(*device);
  Graph graph;
  Graph::set_default(graph);
  const std::map<std::string, std::function<void()>> cases = {
      {"match", [&] { match_one_process(world); }},
      {"masks", [&] { draw_different_masks(world); }},
      {"messages", [&] { exchange_several_messages(world); }},
      {"types", [&] { keep_types(world); }},
      {"resume", [&] { resume_exactly(world, file); }},
      {"continue", [&] { continue_run(world, file); }},
      {"unshared", [&] { continue_run(world, world.rank() == 0 ? file : file + ".absent"); }},
      {"threads", [&] { std::printf("%u threads\n", dynamic_cast<devices::Eigen &>(*device).threads()); }},
      {"shape", [&] { differ_in_shape(world); }},
      {"throw", [&] { stray(world, [](Training &) -> bool { PRIMITIV_THROW_ERROR("thrown by rank 1") }); }},
      {"die", [&] { stray(world, [](Training &) { return std::raise(SIGKILL) == 0; }); }},
      {"exit", [&] { stray(world, [](Training &) -> bool { std::exit(0); }); }},
      {"leave", [&] { stray(world, [](Training &) { return true; }); }},
      {"freeze", [&] { stray(world, [](Training &t) { return t.b.set_frozen(true), false; }); }}};
  cases.at(name)();
  if (world.rank() == 0) std::printf("passed\n");
} catch (const Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
