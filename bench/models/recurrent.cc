// Recurrent networks over sequences of one length.
#include "bench/models/parts.h"

namespace bench {
namespace {

/// Written cell by cell, with the output layer inside the time loop.
class Lstm final : public Workload {
 public:
  explicit Lstm(Sizes s)
      : Workload(s),
        table_({s.width, WORDS}, I::Normal(0, 1)),
        cells_{Affine(2 * s.width, 4 * s.width), Affine(2 * s.width, 4 * s.width)},
        out_(s.width, WORDS) {
    add("table", table_);
    add("cell0", cells_[0]);
    add("cell1", cells_[1]);
    add("out", out_);
    for (u32 t = 0; t <= s.length; ++t) words_.push_back(random_ids(s.batch, WORDS, t));
  }

  Node loss() override {
    const Node table = F::parameter<Node>(table_), zero = F::zeros<Node>({sizes.width});
    std::array<Node, 2> h{zero, zero}, c{zero, zero};
    std::vector<Node> losses;
    for (u32 t = 0; t < sizes.length; ++t) {
      Node x = F::dropout(F::pick(table, words_[t], 1), 0.5f, true);
      for (const int layer : {0, 1}) {
        const std::vector<Node> gates = F::split(cells_[layer](F::concat({x, h[layer]}, 0)), 0, 4);
        c[layer] = F::sigmoid(gates[0]) * F::tanh(gates[3]) + F::sigmoid(gates[1]) * c[layer];
        h[layer] = F::sigmoid(gates[2]) * F::tanh(c[layer]);
        x = F::dropout(h[layer], 0.5f, true);
      }
      losses.push_back(F::softmax_cross_entropy(out_(x), words_[t + 1], 0));
    }
    return F::batch::mean(F::mean(losses));
  }

 private:
  static constexpr u32 WORDS = 10000;

  Parameter table_;
  Affine cells_[2], out_;
  std::vector<Ids> words_;
};

/// Two bidirectional layers that label each frame, as in speech recognition.
class Gru final : public WithAdamW<> {
 public:
  using WithAdamW::WithAdamW;
  Node loss() override { return F::sequence_cross_entropy(out_(gru_(frames_())), labels_); }

 private:
  static constexpr u32 FEATURES = 80, CLASSES = 32;

  nn::GRU &gru_ = own(nn::GRU(FEATURES, sizes.width, {.layers = 2, .bidirectional = true}));
  nn::Linear &out_ = own(nn::Linear(2 * sizes.width, CLASSES));
  HostBatch frames_{Shape({FEATURES, sizes.length}, sizes.batch)};
  Ids labels_ = random_ids(std::size_t{sizes.length} * sizes.batch, CLASSES, 2);
};

}  // namespace

std::vector<Definition<Workload>> recurrent_workloads() {
  return {
      {.name = "lstm", .make = make<Lstm>, .sizes = {650, 20, 35}, .checked = {.batch = 2}},
      {.name = "gru", .make = make<Gru>, .sizes = {256, 32, 200}, .checked = {.batch = 2, .length = 20}},
  };
}

}  // namespace bench
