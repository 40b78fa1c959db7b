#include "bench/models/gpt2.h"

namespace bench {

using namespace primitiv;
namespace F = functions;

Gpt2::Gpt2(std::uint32_t width, std::uint32_t length)
    : words_({width, SYMBOLS}, initializers::Normal(0, 0.02f)),
      places_({width, length}, initializers::Normal(0, 0.02f)),
      norm_(width) {
  add("words", words_);
  add("places", places_);
  for (int i = 0; i < 12; ++i) {
    add("block" + std::to_string(i), blocks_.emplace_back(width, HEADS, nn::TransformerOptions{.causal = true}));
  }
  add("norm", norm_);
}

template <NodeOrTensor Var>
Var Gpt2::head(const Var &x) {
  return F::linear(norm_(x), F::transpose(F::parameter<Var>(words_)));
}

Node Gpt2::logits(const std::vector<std::uint32_t> &ids, bool recomputes) {
  Node x = F::embedding(F::parameter<Node>(words_), ids, places_.shape()[1]) + F::parameter<Node>(places_);
  for (nn::TransformerBlock &block : blocks_) x = recomputes ? F::recompute(block, x) : block(x);
  return head(x);
}

Tensor Gpt2::next_logits(std::uint32_t id, Cache &cache) {
  const std::uint32_t place = cache.empty() ? 0 : cache[0].length();
  cache.resize(blocks_.size());
  Tensor x = F::embedding(words_.value(), {id}, 1) + F::embedding(places_.value(), {place}, 1);
  for (std::size_t i = 0; i < blocks_.size(); ++i) x = blocks_[i](x, cache[i]);
  return head(x);
}

}  // namespace bench
