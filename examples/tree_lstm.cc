// A TreeLSTM (Tai et al., 2015) learns to evaluate arithmetic expressions modulo 10. Each expression has a graph of its
// own, which follows its brackets. The library batches them.
// It takes the best device there is, or the one that PRIMITIV_DEVICE names. `--log DIR` logs the loss.
#include <primitiv/primitiv.h>

#include <cstdio>
#include <random>

using namespace primitiv;
namespace F = primitiv::functions;

constexpr unsigned DIGITS = 10, WIDTH = 64, STEPS = 1000, EXPRESSIONS = 32, MOST_LEAVES = 8;
constexpr std::string_view OPERATORS = "+-*";

struct Expression {
  std::string text;
  unsigned value;
  unsigned place = 0;                     // Of its operator.
  std::vector<Expression> operands = {};  // None or two.
};

Expression random_expression(unsigned leaves, std::mt19937 &random) {
  if (leaves == 1) {
    const unsigned digit = random() % DIGITS;
    return {std::to_string(digit), digit};
  }
  const unsigned on_left = 1 + random() % (leaves - 1), place = random() % OPERATORS.size();
  const Expression a = random_expression(on_left, random), b = random_expression(leaves - on_left, random);
  const unsigned values[] = {a.value + b.value, a.value + DIGITS - b.value, a.value * b.value};
  return {'(' + a.text + OPERATORS[place] + b.text + ')', values[place] % DIGITS, place, {a, b}};
}

class Calculator : public Model {
 public:
  Calculator() {
    add("digits", digits_);
    add("plus", cells_[0]);
    add("minus", cells_[1]);
    add("times", cells_[2]);
    add("out", out_);
  }

  /// Appends a loss for each bracket, and gives the scores of the whole.
  Node scores(const Expression &expression, std::vector<Node> &losses) { return out_(encode(expression, losses).h); }

 private:
  struct State {
    Node h, c;
  };

  State encode(const Expression &expression, std::vector<Node> &losses) {
    if (expression.operands.empty()) {
      const Node c = digits_.lookup<Node>({expression.value}, 1);
      return {F::tanh(c), c};
    }
    const State a = encode(expression.operands[0], losses), b = encode(expression.operands[1], losses);
    const std::vector<Node> gates = F::split(cells_[expression.place](F::concat({a.h, b.h}, 0)), 0, 5);
    const Node c = F::sigmoid(gates[0]) * F::tanh(gates[1]) + F::sigmoid(gates[2]) * a.c + F::sigmoid(gates[3]) * b.c;
    const Node h = F::sigmoid(gates[4]) * F::tanh(c);
    losses.push_back(F::softmax_cross_entropy(out_(h), {expression.value}, 0));
    return {h, c};
  }

  nn::Embedding digits_{DIGITS, WIDTH};
  nn::Linear cells_[3] = {{2 * WIDTH, 5 * WIDTH}, {2 * WIDTH, 5 * WIDTH}, {2 * WIDTH, 5 * WIDTH}};
  nn::Linear out_{WIDTH, DIGITS};
};

int main(int argc, char **argv) try {
  if (argc > 1 && (argc != 3 || std::strcmp(argv[1], "--log") != 0)) throw Error("the only option is --log DIR");
  nn::ScalarLog log(argc > 1 ? argv[2] : "");
  const auto device = make_device();
  device->set_seed(1);
  Device::set_default(*device);
  Graph graph;
  Graph::set_default(graph);
  std::printf("device: %s\n", device->description().c_str());

  Calculator calculator;
  optimizers::Adam optimizer(0.01f);
  optimizer.add(calculator);
  optimizer.set_schedule([](std::uint32_t step) { return 1 - static_cast<float>(step) / STEPS; });
  std::mt19937 random(1);
  nn::ProgressLine progress(STEPS);
  for (unsigned step = 0; step < STEPS; ++step) {
    graph.clear();
    std::vector<Node> losses;
    for (unsigned i = 0; i < EXPRESSIONS; ++i)
      calculator.scores(random_expression(2 + random() % (MOST_LEAVES - 1), random), losses);
    const Node loss = F::mean(losses);
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    progress.update(step + 1);
    if (step % 10 == 0) log.add("loss", step + 1, loss.to_float());
    if (step % 250 == 0) {
      progress.clear();
      std::printf("step %4u: loss %.4f\n", step, loss.to_float());
    }
  }
  progress.clear();

  // These are twice as long as any that it has seen. They are joined before they are read, so that they run together.
  graph.clear();
  std::vector<Expression> tests(1000);
  std::vector<Node> scores, unused;
  for (Expression &test : tests) {
    test = random_expression(2 * MOST_LEAVES, random);
    scores.push_back(calculator.scores(test, unused));
  }
  const std::vector<std::uint32_t> answers = F::batch::concat(scores).argmax(0);
  unsigned right = 0;
  for (std::size_t i = 0; i < tests.size(); ++i) {
    if (i < 3) std::printf("%s = %u; it says %u\n", tests[i].text.c_str(), tests[i].value, answers[i]);
    right += answers[i] == tests[i].value;
  }
  std::printf("right: %u of %zu\n", right, tests.size());
} catch (const Error &error) {
  std::fprintf(stderr, "tree_lstm: %s\n", error.what());
  return 1;
}
