// The smallest training program: a network with one hidden layer learns exclusive or.
// It takes the best device there is, or the one that PRIMITIV_DEVICE names. `--log DIR` logs the loss.
#include <primitiv/primitiv.h>

#include <cstdio>

using namespace primitiv;
namespace F = primitiv::functions;

int main(int argc, char **argv) try {
  if (argc > 1 && (argc != 3 || std::strcmp(argv[1], "--log") != 0)) throw Error("the only option is --log DIR");
  nn::ScalarLog log(argc > 1 ? argv[2] : "");
  const auto device = make_device();
  device->set_seed(1);
  Device::set_default(*device);
  Graph graph;
  Graph::set_default(graph);
  std::printf("device: %s\n", device->description().c_str());

  // Four samples of two inputs each, and the answer for each.
  const std::vector<float> inputs = {0, 0, 0, 1, 1, 0, 1, 1};
  const std::vector<float> answers = {0, 1, 1, 0};

  Parameter w1({8, 2}, initializers::XavierUniform()), b1({8}, initializers::Constant(0));
  Parameter w2({1, 8}, initializers::XavierUniform()), b2({}, initializers::Constant(0));
  optimizers::Adam optimizer(0.05f);
  optimizer.add(w1, b1, w2, b2);

  // The network is written for one sample; the batch of 4 follows along.
  const auto predict = [&] {
    const Node x = F::input<Node>(Shape({2}, 4), inputs);
    const Node hidden = F::tanh(F::matmul(F::parameter<Node>(w1), x) + F::parameter<Node>(b1));
    return F::matmul(F::parameter<Node>(w2), hidden) + F::parameter<Node>(b2);
  };

  for (int step = 0; step < 200; ++step) {
    graph.clear();
    const Node error = predict() - F::input<Node>(Shape({}, 4), answers);
    const Node loss = F::batch::mean(error * error);
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    log.add("loss", step + 1, loss.to_float());
    if (step % 40 == 0) std::printf("step %3d: loss %.6f\n", step, loss.to_float());
  }

  const std::vector<float> outputs = predict().to_vector();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::printf("%.0f xor %.0f = %.2f\n", inputs[2 * i], inputs[2 * i + 1], outputs[i]);
  }
} catch (const Error &error) {
  std::fprintf(stderr, "xor: %s\n", error.what());
  return 1;
}
