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
  /// Expects the case's result from both forms, and its gradients from the first.
  void expect(const std::string &name, const std::function<Node(const Nodes &)> &on_nodes,
              const std::function<Tensor(const Tensors &)> &on_tensors) const;

 private:
  std::string path_;
  std::map<std::string, io::Array> arrays_;
};

}  // namespace primitiv::test
