// A language model whose blocks are sparse mixtures of experts. It has no attention, so the experts set its speed.
#include "bench/models/parts.h"

namespace bench {
namespace {

constexpr u32 SYMBOLS = 1024, BLOCKS = 4, EXPERTS = 8;
constexpr float BALANCE_WEIGHT = 0.01f;

class Experts final : public WithAdamW<> {
 public:
  explicit Experts(Sizes s) : WithAdamW(s) {
    for (Block &block : blocks_) {
      block = {&own(nn::RMSNorm(s.width)), &own(nn::MixtureOfExperts(s.width, 2 * s.width, EXPERTS, {.top_k = 2}))};
    }
  }

  Node loss() override {
    Node x = F::embedding(F::parameter<Node>(words_), inputs_, sizes.length);
    std::vector<Node> balance_losses;
    for (const Block &block : blocks_) {
      const auto [output, balance_loss] = block.experts->with_balance_loss((*block.norm)(x));
      x = x + output;
      balance_losses.push_back(balance_loss);
    }
    return F::cross_entropy(head_(x), targets_, 0) + BALANCE_WEIGHT * F::sum(balance_losses);
  }

 private:
  struct Block {
    nn::RMSNorm *norm;
    nn::MixtureOfExperts *experts;
  };

  Parameter &words_ = own(Parameter({sizes.width, SYMBOLS}, I::Normal(0, 1)));
  nn::Linear &head_ = own(nn::Linear(sizes.width, SYMBOLS));
  std::array<Block, BLOCKS> blocks_{};
  Ids inputs_ = random_ids(std::size_t{sizes.batch} * sizes.length, SYMBOLS, 1);
  Ids targets_ = random_ids(inputs_.size(), SYMBOLS, 2);
};

}  // namespace

std::vector<Definition<Workload>> expert_workloads() {
  return {
      {.name = "moe", .make = make<Experts>, .sizes = {1024, 8, 1024}, .on_cpu = {256, 2, 512}, .checked = {32, 2, 16}},
  };
}

}  // namespace bench
