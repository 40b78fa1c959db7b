#include "test/nn/recorded.h"

#include <deque>

namespace primitiv::test {

Recorded::Recorded(const std::string &name)
    : path_(fixture_path("pytorch/" + name + ".safetensors")), arrays_(io::read_safetensors(path_)) {}

Array Recorded::at(const std::string &key) const {
  const io::Array &array = arrays_.at(key);
  return {Shape(Ids(array.shape.rbegin(), array.shape.rend() - 1), array.shape[0]), array.to_floats()};
}

void Recorded::expect(const std::string &name, const std::function<Node(const Nodes &)> &on_nodes,
                      const std::function<Tensor(const Tensors &)> &on_tensors) const {
  SCOPED_TRACE(name);
  std::deque<Variable> variables;
  Nodes nodes;
  Tensors tensors;
  while (arrays_.contains(name + ".x" + std::to_string(nodes.size()))) {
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

}  // namespace primitiv::test
