// Workloads that are made of linear layers alone.
#include "bench/models/parts.h"

namespace bench {
namespace {

class Mlp final : public Classifier {
 public:
  explicit Mlp(Sizes s) : Classifier(s, {784}), hidden_(784, s.width), out_(s.width, 10) {
    add("hidden", hidden_);
    add("out", out_);
  }

 private:
  Node logits(const Node &x) override { return out_(F::dropout(F::relu(hidden_(x)), 0.5f, true)); }

  Affine hidden_, out_;
};

/// A neural field: a narrow perceptron on very many points, which stay on the device.
class Field final : public WithAdamW<> {
 public:
  using WithAdamW::WithAdamW;
  Node loss() override { return F::mean_squared_error(layers_(F::input<Node>(points_)), F::input<Node>(colours_)); }

 private:
  nn::Sequential &layers_ = own(perceptron({32, sizes.width, sizes.width, sizes.width, sizes.width, 3}, F::relu));
  Tensor points_ = random_tensor(Shape({32}, sizes.batch)), colours_ = random_tensor(Shape({3}, sizes.batch));
};

/// A physics-informed network for Burgers' equation, whose loss holds second derivatives. A point is {x, t}.
class Pinn final : public WithAdamW<> {
 public:
  using WithAdamW::WithAdamW;
  Node loss() override {
    const Node points = points_(), u = layers_(points), du = F::grad(u, points);
    const Node u_x = F::slice(du, 0, 0, 1), u_t = F::slice(du, 0, 1, 2);
    const Node residual = u_t + u * u_x - 0.01f * F::slice(F::grad(u_x, points), 0, 0, 1);
    return F::batch::mean(residual * residual);
  }

 private:
  nn::Sequential &layers_ = own(perceptron({2, sizes.width, sizes.width, sizes.width, sizes.width, 1}, F::tanh));
  HostBatch points_{Shape({2}, sizes.batch)};
};

}  // namespace

std::vector<Definition<Workload>> perceptron_workloads() {
  return {
      {.name = "mlp", .make = make<Mlp>, .sizes = {800, 200}},
      {.name = "field", .make = make<Field>, .sizes = {64, 262144}, .checked = {.batch = 4096}},
      {.name = "pinn", .make = make<Pinn>, .sizes = {64, 4096}, .checked = {.batch = 256}},
  };
}

}  // namespace bench
