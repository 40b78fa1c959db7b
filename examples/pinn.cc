// A physics-informed network (Raissi et al., 2019) learns to solve the heat equation du/dt = k d2u/dx2 on a rod whose
// ends are held at 0. It sees no solution, only the equation and the first temperatures.
// It takes the best device there is, or the one that PRIMITIV_DEVICE names. `--log DIR` logs the loss.
#include <primitiv/primitiv.h>

#include <cstdio>
#include <numbers>

using namespace primitiv;
namespace F = primitiv::functions;

constexpr float PI = std::numbers::pi_v<float>, DIFFUSIVITY = 0.05f;
constexpr unsigned STEPS = 4000, POINTS = 256, WIDTH = 32;

// Two waves, of which the shorter fades four times as fast. At t = 0 these are the first temperatures.
Tensor exact(const Tensor &x, const Tensor &t) {
  const Tensor fading = F::exp(-DIFFUSIVITY * PI * PI * t);
  return F::sin(PI * x) * fading + 0.5f * F::sin(2 * PI * x) * F::pown(fading, 4);
}

int main(int argc, char **argv) try {
  if (argc > 1 && (argc != 3 || std::strcmp(argv[1], "--log") != 0)) throw Error("the only option is --log DIR");
  nn::ScalarLog log(argc > 1 ? argv[2] : "");
  const auto device = make_device();
  device->set_seed(1);
  Device::set_default(*device);
  Graph graph;
  Graph::set_default(graph);
  std::printf("device: %s\n", device->description().c_str());

  const auto tanh = [](const auto &x) { return F::tanh(x); };
  nn::Sequential network(nn::Linear(2, WIDTH), tanh, nn::Linear(WIDTH, WIDTH), tanh, nn::Linear(WIDTH, WIDTH), tanh,
                         nn::Linear(WIDTH, 1));
  // The first factors make it 0 at both ends.
  const auto temperature = [&](const auto &x, const auto &t) {
    return 4 * x * (1 - x) * network(F::concat({2 * x - 1, 2 * t - 1}, 0));
  };
  optimizers::Adam optimizer(0.01f);
  optimizer.add(network);
  optimizer.set_schedule([](std::uint32_t step) { return std::pow(0.01f, static_cast<float>(step) / STEPS); });

  const Shape points({}, POINTS);
  nn::ProgressLine progress(STEPS);
  for (unsigned step = 0; step < STEPS; ++step) {
    graph.clear();
    const Node x = F::random::uniform<Node>(points, 0, 1), t = F::random::uniform<Node>(points, 0, 1);
    // Each sample's temperature depends on its own point alone, so the gradient of their sum has each one's slopes.
    const std::vector<Node> slopes = F::grad(temperature(x, t), {x, t});
    Node loss = F::mean_squared_error(slopes[1], DIFFUSIVITY * F::grad(slopes[0], x));
    const Node start = F::zeros<Node>(points);
    loss += F::mean_squared_error(temperature(x, start), F::input<Node>(exact(x.value(), start.value())));
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    progress.update(step + 1);
    if (step % 10 == 0) log.add("loss", step + 1, loss.to_float());
    if (step % 500 == 0) {
      progress.clear();
      std::printf("step %4u: loss %.7f\n", step, loss.to_float());
    }
  }
  progress.clear();

  const Shape many({}, 10000);
  const Tensor x = F::random::uniform<Tensor>(many, 0, 1), t = F::random::uniform<Tensor>(many, 0, 1);
  const Tensor truth = exact(x, t);
  const Tensor error = F::sqrt(F::mean_squared_error(temperature(x, t), truth) / F::batch::mean(truth * truth));
  std::printf("relative error: %.3f%%\n", 100 * error.to_float());
} catch (const Error &error) {
  std::fprintf(stderr, "pinn: %s\n", error.what());
  return 1;
}
