// Models whose work is mostly reading and adding rows by index.
#include "bench/models/parts.h"

namespace bench {
namespace {

/// Eight embedding tables under a perceptron. The length is the number of rows in a table.
class Recommender final : public Workload {
 public:
  explicit Recommender(Sizes s) : Workload(s) {
    for (u32 i = 0; i < TABLES; ++i) {
      tables_[i] = &own(nn::Embedding(s.length, s.width));
      ids_[i] = random_ids(s.batch, s.length, 3 + i);
    }
  }

  Node loss() override {
    std::vector<Node> features(TABLES);
    for (u32 i = 0; i < TABLES; ++i) features[i] = tables_[i]->lookup<Node>(ids_[i]);
    return mean_cross_entropy(top_(F::concat(features, 0)), labels_);
  }

 private:
  static constexpr u32 TABLES = 8;

  std::array<nn::Embedding *, TABLES> tables_{};
  nn::Sequential &top_ = own(perceptron({TABLES * sizes.width, 512, 256, 2}, F::relu));
  std::array<Ids, TABLES> ids_;
  Ids labels_ = random_ids(sizes.batch, 2, 2);
};

/// A graph convolutional network on one random graph, which stays on the device. The batch is the number of nodes, and
/// the length is that of edges.
class Gcn final : public WithAdamW<> {
 public:
  using WithAdamW::WithAdamW;

  Node loss() override {
    Node x = F::relu(mean_of_neighbours(first_(F::input<Node>(features_))));
    x = F::relu(mean_of_neighbours(second_(x)));
    return F::sequence_cross_entropy(mean_of_neighbours(third_(x)), labels_);
  }

 private:
  static constexpr u32 FEATURES = 128, CLASSES = 40, MEAN_DEGREE = 7;

  Node mean_of_neighbours(const Node &x) const {
    const Node messages = F::gather(x, F::input<Node>(sources_), 1);
    return F::scatter_add(messages, F::input<Node>(targets_), 1, sizes.batch) / MEAN_DEGREE;
  }

  Tensor random_nodes(u32 seed) const {
    return F::input_ids<Tensor>({1, sizes.length}, random_ids(sizes.length, sizes.batch, seed));
  }

  nn::Linear &first_ = own(nn::Linear(FEATURES, sizes.width));
  nn::Linear &second_ = own(nn::Linear(sizes.width, sizes.width));
  nn::Linear &third_ = own(nn::Linear(sizes.width, CLASSES));
  Tensor features_ = random_tensor({FEATURES, sizes.batch}), sources_ = random_nodes(3), targets_ = random_nodes(4);
  Ids labels_ = random_ids(sizes.batch, CLASSES, 2);
};

}  // namespace

std::vector<Definition<Workload>> lookup_workloads() {
  return {
      {.name = "recommender", .make = make<Recommender>, .sizes = {64, 4096, 1000000}, .checked = {64, 256, 1000}},
      {.name = "gcn",
       .make = make<Gcn>,
       .sizes = {256, 170000, 1200000},
       .on_cpu = {256, 34000, 240000},
       .checked = {256, 1000, 7000}},
  };
}

}  // namespace bench
