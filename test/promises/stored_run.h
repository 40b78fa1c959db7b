// A small training run with each optimizer. A release stores it half way in test/fixtures/release-VERSION, together
// with the model that it reached in the end; see tools/store_runs.cc. This file must compile against every release.
#pragma once

#include <primitiv/primitiv.h>
#include <primitiv/version.h>

#include <functional>

namespace primitiv::test {

inline const std::vector<std::string> STORED_OPTIMIZERS = {"SGD",      "MomentumSGD", "AdaGrad", "RMSProp",
                                                           "AdaDelta", "Adam",        "AdamW"};
/// AdamW with what release 0.6.0 can store too: a 16-bit parameter, a group of parameters and a moving average.
inline const std::string ADAMW_WITH_EXTRAS = "AdamW-extras";

/// Its numbers depend on the default device's seed, but not its data.
class StoredRun : public Model {
 public:
  static constexpr int STEPS_IN_EACH_HALF = 5;

  explicit StoredRun(const std::string &kind) : optimizer(make_optimizer(kind)) {
    add("words", words_);
    add("gru", gru_);
    add("out", out_);
    words_.set_frozen(true);
    optimizer->add(*this);
    optimizer->exempt_from_decay(out_.bias);
    optimizer->set_weight_decay(0.01f);
    optimizer->set_gradient_clipping(0.5f);
    optimizer->set_schedule(optimizers::warmup_schedule(2, optimizers::cosine_schedule(12)));
    run.settings["length"] = 2;
#if PRIMITIV_VERSION_MINOR >= 6
    if (kind != ADAMW_WITH_EXTRAS) return;
    words_.cast(ElementType::BF16);
    optimizer->add_group("gru", {.learning_rate_scaling = 0.5f, .weight_decay = 0.1f}, gru_);
    after_update_ = [average = nn::MovingAverage(out_, 0.75f)]() mutable { average.update(); };
#endif
  }

  void train_one_half() {
    for (int step = 0; step < STEPS_IN_EACH_HALF; ++step) {
      Graph graph;
      const Graph::Scope scope(graph);
      std::vector<unsigned> inputs, targets;
      for (const unsigned id : batches_.next()) {
        inputs.insert(inputs.end(), {id % 4, id / 4});
        targets.insert(targets.end(), {id % 3, id % 2});
      }
      const Node states = functions::dropout(gru_(words_.lookup<Node>(inputs, 2)), 0.25f, true);
      const Node loss = functions::sequence_cross_entropy(out_(states), targets);
      optimizer->reset_gradients();
      loss.backward();
      optimizer->update();
      after_update_();
      run.history["loss"].push_back(loss.to_float());
    }
  }

 private:
  static std::unique_ptr<Optimizer> make_optimizer(const std::string &kind) {
    if (kind == "SGD") return std::make_unique<optimizers::SGD>(0.5f);
    if (kind == "MomentumSGD") return std::make_unique<optimizers::MomentumSGD>(0.2f);
    if (kind == "AdaGrad") return std::make_unique<optimizers::AdaGrad>(0.1f);
    if (kind == "RMSProp") return std::make_unique<optimizers::RMSProp>(0.05f);
    if (kind == "AdaDelta") return std::make_unique<optimizers::AdaDelta>(0.9f, 1e-3f);
    if (kind == "Adam") return std::make_unique<optimizers::Adam>(0.05f);
    return std::make_unique<optimizers::AdamW>(0.05f);
  }

  nn::Embedding words_{4, 2};
  nn::GRU gru_{2, 2};
  nn::Linear out_{2, 3};
  nn::Batches batches_{14, 4, 7};
  std::function<void()> after_update_ = [] {};

 public:
  const std::unique_ptr<Optimizer> optimizer;
  nn::Run run{*this, *optimizer, &batches_};
};

}  // namespace primitiv::test
