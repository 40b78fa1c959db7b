#include "test/support/tables.h"

#include <deque>

namespace primitiv::test {
namespace {

std::string describe(const Trial &trial) {
  std::string text = trial.form.text;
  for (const Shape &shape : trial.shapes) text += " " + shape.to_string();
  return text;
}

/// A trial's arguments, on the default device.
class Arguments {
 public:
  explicit Arguments(const Trial &trial) : form_(trial.form) {
    for (const Shape &shape : trial.shapes) {
      variables_.emplace_back(shape, random_floats(shape.size(), 10 + variables_.size(), trial.lower, trial.upper));
    }
  }

  Node result() {
    Nodes x;
    for (Variable &variable : variables_) x.push_back(variable());
    return form_.on_nodes(x);
  }

  std::vector<Parameter *> parameters() {
    std::vector<Parameter *> all;
    all.reserve(variables_.size());
    for (Variable &variable : variables_) all.push_back(&variable.parameter());
    return all;
  }

 private:
  Form form_;
  std::deque<Variable> variables_;
};

/// Unequal weights show a gradient that goes to the wrong element.
Node weighted(const Node &y) { return y * node(y.shape(), random_floats(y.shape().size(), 99, 0.5, 1.5)); }

/// The result, then each argument's gradient.
std::vector<Floats> outcome(const Trial &trial, Device &device) {
  Device::set_default(device);
  device.set_seed(1);
  Arguments arguments(trial);
  const Node y = arguments.result();
  weighted(y).backward();
  std::vector<Floats> arrays = {y.to_vector()};
  for (const Parameter *parameter : arguments.parameters()) arrays.push_back(parameter->gradient().to_vector());
  Graph::get_default().clear();
  return arrays;
}

}  // namespace

void expect_results(const std::vector<Example> &examples, double tolerance) {
  for (const Example &example : examples) {
    SCOPED_TRACE(example.form.text);
    const auto &[shape, values] = example.result;
    Tensors tensors;
    for (const Array &argument : example.arguments) tensors.push_back(tensor(argument.shape, argument.values));
    EXPECT_TRUE(holds(example.form.on_tensors(tensors), shape, values, tolerance));
    Nodes nodes;
    for (const Array &argument : example.arguments) nodes.push_back(node(argument.shape, argument.values));
    EXPECT_TRUE(holds(example.form.on_nodes(nodes), shape, values, tolerance));
    if (!example.gradient.empty()) {
      const auto of_first = [&](const Node &x) {
        nodes[0] = x;
        return example.form.on_nodes(nodes);
      };
      const Array &first = example.arguments[0];
      EXPECT_TRUE(near(gradient_of(of_first, first.shape, first.values), example.gradient, tolerance));
    }
    Graph::get_default().clear();
  }
}

void expect_errors(const std::vector<Trial> &trials) {
  for (const Trial &trial : trials) {
    Nodes nodes;
    Tensors tensors;
    for (const Shape &shape : trial.shapes) {
      nodes.push_back(F::ones<Node>(shape));
      tensors.push_back(F::ones<Tensor>(shape));
    }
    EXPECT_THROW(trial.form.on_nodes(nodes), Error) << describe(trial);
    EXPECT_THROW(trial.form.on_tensors(tensors), Error) << describe(trial);
  }
}

void expect_right_gradients(const std::vector<Trial> &trials) {
  for (const Trial &trial : trials) {
    SCOPED_TRACE(describe(trial));
    Arguments arguments(trial);
    // Second derivatives take many kernels, which the comparisons with PyTorch try on other devices.
    const DeviceType type = Device::get_default().type();
    const auto report = check_gradients([&] { return weighted(arguments.result()); }, arguments.parameters(),
                                        {.second_order = type == DeviceType::NAIVE || type == DeviceType::EIGEN});
    EXPECT_TRUE(report.ok()) << report;
    EXPECT_EQ(report.kinks, 0) << report;
  }
}

void expect_agreement_with_naive(const std::vector<Trial> &trials, double tolerance) {
  Device &device = Device::get_default();
  if (device.type() == DeviceType::NAIVE) GTEST_SKIP() << "Naive is the reference";
  for (const Trial &trial : trials) {
    SCOPED_TRACE(describe(trial));
    const std::vector<Floats> expected = outcome(trial, shared_device("naive")), actual = outcome(trial, device);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(near(actual[i], expected[i], tolerance))
          << (i == 0 ? "result" : "gradient of x[" + std::to_string(i - 1) + "]");
    }
  }
}

}  // namespace primitiv::test
