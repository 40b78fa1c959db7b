// GPT-2 with 124 million parameters, which one workload trains and another generates with.
#pragma once

#include <primitiv/primitiv.h>

#include <deque>

namespace bench {

class Gpt2 : public primitiv::Model {
 public:
  static constexpr std::uint32_t SYMBOLS = 50304, HEADS = 12, WIDTH = 768;

  /// The keys and values of each block, for the tokens so far.
  using Cache = std::vector<primitiv::nn::KeyValueCache>;

  /// Throws unless the heads divide the width.
  Gpt2(std::uint32_t width, std::uint32_t length);

  /// {SYMBOLS, length} for each `length` ids. Each block may be recomputed for its gradient.
  primitiv::Node logits(const std::vector<std::uint32_t> &ids, bool recomputes);
  /// {SYMBOLS} for the token after `id`, which joins the cache.
  primitiv::Tensor next_logits(std::uint32_t id, Cache &cache);

 private:
  template <primitiv::NodeOrTensor Var>
  Var head(const Var &x);

  primitiv::Parameter words_, places_;
  std::deque<primitiv::nn::TransformerBlock> blocks_;
  primitiv::nn::LayerNorm norm_;
};

}  // namespace bench
