// What make_fixtures.py recorded of PyTorch.
#pragma once

#include "test/support/tables.h"

namespace primitiv::test {

inline constexpr double PYTORCH_TOLERANCE = 1e-4;

/// One of the files in fixtures/pytorch.
class Recorded {
 public:
  explicit Recorded(const std::string &name);

  const std::string &path() const { return path_; }
  Array at(const std::string &key) const;
  std::vector<Shape> argument_shapes(const std::string &name) const;
  /// Expects the case's result from both forms, and its gradients from the first.
  void expect(const std::string &name, const std::function<Node(const Nodes &)> &on_nodes,
              const std::function<Tensor(const Tensors &)> &on_tensors) const;
  /// The same for a module, with its weights' gradients and its running statistics.
  void expect(const std::string &name, Model &layer, const std::function<Node(const Nodes &)> &on_nodes,
              const std::function<Tensor(const Tensors &)> &on_tensors) const;

 private:
  std::string path_;
  std::map<std::string, io::Array> arrays_;
};

}  // namespace primitiv::test

/// Makes `layer`, and compares an expression of it and the arguments `x` with the case `name` of `recorded`.
#define EXPECT_LIKE_PYTORCH(name, made, ...)                                                                 \
  {                                                                                                          \
    auto layer = made;                                                                                       \
    const auto call = [&]<typename Var>([[maybe_unused]] const std::vector<Var> &x) { return __VA_ARGS__; }; \
    recorded.expect(name, layer, call, call);                                                                \
  }
