// The rows of the tables that test functions, and what is checked of each.
#pragma once

#include "test/support/api.h"

namespace primitiv::test {

/// One expression over the arguments x[0], x[1], ..., on Nodes and on Tensors.
struct Form {
  const char *text;
  Node (*on_nodes)(const Nodes &);
  Tensor (*on_tensors)(const Tensors &);
};

template <typename Generic>
Form make_form(const char *text, Generic generic) {
  return {text, generic, generic};
}

#define FORM(...) \
  make_form(#__VA_ARGS__, []<typename Var>([[maybe_unused]] const std::vector<Var> &x) -> Var { return __VA_ARGS__; })

struct Array {
  Shape shape;
  Floats values;
};

/// Arguments and the result that they must give.
struct Example {
  Form form;
  std::vector<Array> arguments;
  Array result;
  Floats gradient = {};  ///< If given, that of the result's sum to x[0].
};
void expect_results(const std::vector<Example> &examples, double tolerance = 1e-5);

/// Arguments of these shapes, filled with seeded numbers in [lower, upper).
struct Trial {
  Form form;
  std::vector<Shape> shapes;
  float lower = -2, upper = 2;
};
/// The call itself throws.
void expect_errors(const std::vector<Trial> &trials);
/// The gradients to all arguments, and on the CPU devices theirs too, agree with finite differences.
void expect_right_gradients(const std::vector<Trial> &trials);
/// Values and gradients agree with those of Naive.
void expect_agreement_with_naive(const std::vector<Trial> &trials, double tolerance = 1e-4);

}  // namespace primitiv::test
