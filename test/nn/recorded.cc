#include "test/nn/recorded.h"

#include <deque>

namespace primitiv::test {
namespace {

/// Loads the entries under `prefix`, and returns how many parameters have none.
std::size_t load_part(Model &model, const Recorded &recorded, const std::string &prefix) {
  const auto strip = [&](const std::string &key) { return key.starts_with(prefix) ? key.substr(prefix.size()) : ""; };
  const nn::PyTorchReport report = nn::load_pytorch(model, recorded.path(), {.strict = false, .rename = strip});
  EXPECT_TRUE(report.unexpected.empty() && report.misshapen.empty()) << report;
  return report.missing.size();
}

}  // namespace

Recorded::Recorded(const std::string &name)
    : path_(fixture_path("pytorch/" + name + ".safetensors")), arrays_(io::read_safetensors(path_)) {}

Array Recorded::at(const std::string &key) const {
  const io::Array &array = arrays_.at(key);
  return {Shape(Ids(array.shape.rbegin(), array.shape.rend() - 1), array.shape[0]), array.to_floats()};
}

std::vector<Shape> Recorded::argument_shapes(const std::string &name) const {
  std::vector<Shape> shapes;
  while (arrays_.contains(name + ".x" + std::to_string(shapes.size())))
    shapes.push_back(at(name + ".x" + std::to_string(shapes.size())).shape);
  return shapes;
}

void Recorded::expect(const std::string &name, const std::function<Node(const Nodes &)> &on_nodes,
                      const std::function<Tensor(const Tensors &)> &on_tensors) const {
  SCOPED_TRACE(name);
  std::deque<Variable> variables;
  Nodes nodes;
  Tensors tensors;
  for (const std::size_t count = argument_shapes(name).size(); nodes.size() < count;) {
    const Array x = at(name + ".x" + std::to_string(nodes.size()));
    nodes.push_back(variables.emplace_back(x.shape, x.values)());
    tensors.push_back(tensor(x.shape, x.values));
  }
  const Array y = at(name + ".y");
  const Node result = on_nodes(nodes);
  ASSERT_TRUE(holds(result, y.shape, y.values, PYTORCH_TOLERANCE));
  (result * node(y.shape, at(name + ".gy").values)).backward();
  for (std::size_t i = 0; i < variables.size(); ++i) {
    EXPECT_TRUE(near(variables[i].gradient(), at(name + ".gx" + std::to_string(i)).values, PYTORCH_TOLERANCE)) << i;
  }
  Graph::get_default().clear();
  EXPECT_TRUE(holds(on_tensors(tensors), y.shape, y.values, PYTORCH_TOLERANCE));
}

void Recorded::expect(const std::string &name, Model &layer, const std::function<Node(const Nodes &)> &on_nodes,
                      const std::function<Tensor(const Tensors &)> &on_tensors) const {
  SCOPED_TRACE(name);
  ASSERT_EQ(load_part(layer, *this, name + ".before."), 0U);
  // The gradients of weights, and the values of running statistics.
  std::map<const Parameter *, Floats> found;
  expect(name, on_nodes, [&](const Tensors &x) {
    for (const auto &[path, p] : layer.get_all_parameters())
      found[p] = (p->frozen() ? p->value() : p->gradient()).to_vector();
    return on_tensors(x);
  });
  const std::size_t absent = load_part(layer, *this, name + ".gradient.") + load_part(layer, *this, name + ".after.");
  ASSERT_EQ(absent, found.size());
  for (const auto &[path, p] : layer.get_all_parameters()) {
    EXPECT_TRUE(near(found[p], p->value().to_vector(), PYTORCH_TOLERANCE)) << testing::PrintToString(path);
  }
}

}  // namespace primitiv::test
