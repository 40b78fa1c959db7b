// Workloads whose graph follows the data, which is new at each step.
#include "bench/models/parts.h"

namespace bench {
namespace {

constexpr u32 WORDS = 10000;

struct State {
  Node h, c;
};

class Dynamic : public Workload {
 protected:
  explicit Dynamic(Sizes s) : Workload(s), words_(WORDS, s.width) { add("words", words_); }
  /// From `least` to `most`.
  u32 draw(u32 least, u32 most) { return least + random_() % (most - least + 1); }
  Node embed(const std::vector<u32> &words) { return words_.lookup<Node>(words, 1); }

 private:
  nn::Embedding words_;
  std::mt19937 random_;
};

/// A binary TreeLSTM, written node by node. A tree has from a third of the length to the length in leaves.
class Tree final : public Dynamic {
 public:
  explicit Tree(Sizes s) : Dynamic(s), cell_(2 * s.width, 5 * s.width), out_(s.width, CLASSES) {
    add("cell", cell_);
    add("out", out_);
  }

  Node loss() override {
    std::vector<Node> losses;
    for (u32 i = 0; i < sizes.batch; ++i) grow(std::max(draw(sizes.length / 3, sizes.length), 2U), losses);
    return F::mean(losses);
  }

 private:
  static constexpr u32 CLASSES = 5;

  State grow(u32 leaves, std::vector<Node> &losses) {
    if (leaves == 1) {
      const Node c = embed({draw(0, WORDS - 1)});
      return {F::tanh(c), c};
    }
    const u32 on_left = draw(1, leaves - 1);
    const State left = grow(on_left, losses), right = grow(leaves - on_left, losses);
    const std::vector<Node> gates = F::split(cell_(F::concat({left.h, right.h}, 0)), 0, 5);
    const Node c =
        F::sigmoid(gates[0]) * F::tanh(gates[1]) + F::sigmoid(gates[2]) * left.c + F::sigmoid(gates[3]) * right.c;
    const Node h = F::sigmoid(gates[4]) * F::tanh(c);
    losses.push_back(F::softmax_cross_entropy(out_(h), {draw(0, CLASSES - 1)}, 0));
    return {h, c};
  }

  nn::Linear cell_, out_;
};

/// A BiLSTM that tags sentences of from an eighth of the length to the length in words. It is written one sentence at a
/// time, or else batched by hand.
class Tagger final : public Dynamic {
 public:
  Tagger(Sizes s, bool padded)
      : Dynamic(s),
        cells_{{2 * s.width, 4 * s.width}, {2 * s.width, 4 * s.width}},
        out_(2 * s.width, TAGS),
        padded_(padded) {
    add("forwards", cells_[0]);
    add("backwards", cells_[1]);
    add("out", out_);
  }

  Node loss() override {
    std::vector<Sentence> sentences(sizes.batch);
    for (Sentence &sentence : sentences) {
      sentence.resize(draw(std::max(sizes.length / 8, 1U), sizes.length));
      for (Token &token : sentence) token = {draw(0, WORDS - 1), draw(0, TAGS - 1)};
    }
    return (padded_ ? of_batch(sentences) : of_each(sentences)) / static_cast<float>(sizes.batch);
  }

 private:
  static constexpr u32 TAGS = 17;

  struct Token {
    u32 word, tag;
  };
  using Sentence = std::vector<Token>;

  /// The outputs of both directions for each word. Padding, where a mask is 0, leaves the state at 0.
  std::vector<Node> encode(const std::vector<Node> &words, const std::vector<Node> &masks = {}) {
    std::vector<Node> outputs(words.size());
    const Node zero = F::zeros<Node>({sizes.width});
    for (const bool backwards : {false, true}) {
      State state{zero, zero};
      for (std::size_t step = 0; step < words.size(); ++step) {
        const std::size_t t = backwards ? words.size() - 1 - step : step;
        const std::vector<Node> gates = F::split(cells_[backwards](F::concat({words[t], state.h}, 0)), 0, 4);
        state.c = F::sigmoid(gates[0]) * F::tanh(gates[1]) + F::sigmoid(gates[2]) * state.c;
        if (backwards && !masks.empty()) state.c *= masks[t];
        state.h = F::sigmoid(gates[3]) * F::tanh(state.c);
        outputs[t] = backwards ? F::concat({outputs[t], state.h}, 0) : state.h;
      }
    }
    return outputs;
  }

  Node of_each(const std::vector<Sentence> &sentences) {
    std::vector<Node> losses;
    for (const Sentence &sentence : sentences) {
      std::vector<Node> words;
      for (const Token &token : sentence) words.push_back(embed({token.word}));
      const std::vector<Node> outputs = encode(words);
      for (std::size_t t = 0; t < sentence.size(); ++t)
        losses.push_back(F::softmax_cross_entropy(out_(outputs[t]), {sentence[t].tag}, 0));
    }
    return F::sum(losses);
  }

  Node of_batch(const std::vector<Sentence> &sentences) {
    const std::size_t longest = std::ranges::max_element(sentences, {}, &Sentence::size)->size();
    std::vector<Node> words, masks, losses;
    std::vector<std::vector<u32>> tags(longest, std::vector<u32>(sizes.batch));
    for (std::size_t t = 0; t < longest; ++t) {
      std::vector<u32> ids(sizes.batch);
      std::vector<float> mask(sizes.batch);
      for (u32 i = 0; i < sizes.batch; ++i) {
        if (t >= sentences[i].size()) continue;
        ids[i] = sentences[i][t].word;
        tags[t][i] = sentences[i][t].tag;
        mask[i] = 1;
      }
      words.push_back(embed(ids));
      masks.push_back(F::input<Node>(Shape({}, sizes.batch), mask));
    }
    const std::vector<Node> outputs = encode(words, masks);
    for (std::size_t t = 0; t < longest; ++t)
      losses.push_back(masks[t] * F::softmax_cross_entropy(out_(outputs[t]), tags[t], 0));
    return F::batch::sum(F::sum(losses));
  }

  nn::Linear cells_[2], out_;
  bool padded_;
};

}  // namespace

std::vector<Definition<Workload>> dynamic_workloads() {
  const Sizes tagger{128, 64, 40}, eight{.batch = 8};
  return {
      {.name = "tree", .make = make<Tree>, .sizes = {150, 25, 30}, .checked = eight, .warming_steps = 300},
      {.name = "tagger", .make = make<Tagger, false>, .sizes = tagger, .checked = eight, .warming_steps = 300},
      {.name = "tagger-padded", .make = make<Tagger, true>, .sizes = tagger, .checked = {.batch = 2}},
  };
}

}  // namespace bench
