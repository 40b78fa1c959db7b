// Trains a language model of characters on a text file, a GPT or an LSTM, and lets it write.
#include <primitiv/primitiv.h>

#include <chrono>
#include <deque>

#include "char_lm_best.h"
#include "char_lm_options.h"
#include "char_lm_text.h"
#include "common/resuming.h"

using namespace primitiv;
namespace F = primitiv::functions;
namespace I = primitiv::initializers;

class LanguageModel : public Model {
 public:
  LanguageModel(const std::vector<float> &alphabet, const Settings &s)
      : context_(s.context), characters_(alphabet.size(), s.width), dropout_(s.dropout), norm_(s.width, false) {
    alphabet_.init({static_cast<unsigned>(alphabet.size())}, alphabet);
    alphabet_.set_frozen(true);  // It is here only to be saved with the weights.
    add("alphabet", alphabet_);
    add("characters", characters_);
    add("dropout", dropout_);
    add("norm", norm_);
    if (s.model == "lstm") {
      add("lstm", lstm_.emplace(s.width, s.width, nn::RecurrentOptions{.layers = s.layers, .dropout = s.dropout}));
      I::Normal(0, 0.1f).apply(characters_.weight.value());
      return;
    }
    positions_.init({s.width, s.context}, I::Constant(0));
    add("positions", positions_);
    const nn::TransformerOptions options = {.causal = true, .dropout = s.dropout, .bias = false};
    while (blocks_.size() < s.layers) blocks_.emplace_back(s.width, s.heads, options);
    for (unsigned i = 0; i < s.layers; ++i) add("block" + std::to_string(i), blocks_[i]);
    // GPT-2 starts with small matrices, and smaller ones at the ends of the residual branches.
    for (const auto &[path, parameter] : get_all_parameters()) {
      const bool ends_branch = path.size() > 1 && (path.end()[-2] == "out_proj" || path.end()[-2] == "linear2");
      if (parameter->shape().depth() == 2)
        I::Normal(0, 0.02 / (ends_branch ? std::sqrt(2 * s.layers) : 1)).apply(parameter->value());
    }
  }

  // For each window of `context` ids, the logits of what follows each id: {alphabet, context}.
  template <typename Var>
  Var logits(const Ids &windows) {
    Var x = characters_.lookup<Var>(windows, context_);
    x = lstm_ ? dropout_((*lstm_)(x)) : dropout_(x + F::parameter<Var>(positions_));
    for (nn::TransformerBlock &block : blocks_) x = block(x);
    return F::linear(norm_(x), F::transpose(F::parameter<Var>(characters_.weight)));
  }

  // The mean loss over the windows of `text` at `starts`, in nats per character.
  template <typename Var>
  Var loss(const Ids &text, const Ids &starts) {
    constexpr unsigned PADDING = ~0U;
    Ids inputs, targets;
    for (const unsigned start : starts) {
      for (unsigned i = start; i < start + context_; ++i) {
        inputs.push_back(i < text.size() ? text[i] : 0);
        targets.push_back(i + 1 < text.size() ? text[i + 1] : PADDING);
      }
    }
    return F::sequence_cross_entropy(logits<Var>(inputs), targets, PADDING);
  }

 private:
  unsigned context_;
  Parameter alphabet_, positions_;
  nn::Embedding characters_;
  nn::Dropout dropout_;
  std::optional<nn::LSTM> lstm_;
  std::deque<nn::TransformerBlock> blocks_;
  nn::LayerNorm norm_;
};

double loss_over_all(LanguageModel &model, const Ids &text, const Settings &s) {
  model.set_training(false);
  nn::Meter mean;
  for (unsigned next = 0; next + 1 < text.size();) {
    const unsigned first = next;
    Ids starts;
    for (; starts.size() < s.batch && next + 1 < text.size(); next += s.context) starts.push_back(next);
    mean.add(model.loss<Tensor>(text, starts), std::min<unsigned>(next, text.size() - 1) - first);
  }
  model.set_training(true);
  return mean.mean();
}

// Leaves the model at its best, and returns its validation loss.
double train(LanguageModel &model, const Text &text, Settings &s) {
  optimizers::AdamW optimizer(s.rate, 0.9f, 0.99f, 1e-8f, /*weight_decay=*/0.1f);
  optimizer.add(model);
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    if (parameter->shape().depth() < 2) optimizer.exempt_from_decay(*parameter);
  }
  optimizer.set_gradient_clipping(1);
  const unsigned warmup = std::min(100U, s.steps / 10);
  optimizer.set_schedule(optimizers::warmup_schedule(warmup, optimizers::cosine_schedule(s.steps - warmup, 0.1f)));
  nn::Batches windows(text.training.size() - s.context, s.batch, s.seed);
  nn::Meter recent;
  Graph graph;
  Graph::set_default(graph);
  nn::Run run(model, optimizer, &windows);
  if (s.model == "gpt") run.settings["heads"] = s.heads;
  // This is no entry of `settings`, which would refuse the checkpoints that lack it.
  const std::vector<double> text_checksum = {static_cast<double>(text.checksum())};
  run.history["text"] = text_checksum;
  nn::Autosave autosave(run, s.checkpoint);
  if (run.history.try_emplace("text", text_checksum).first->second != text_checksum)
    throw std::runtime_error(s.checkpoint + " is of a run on another --text than " + s.text);
  if (s.gives_seed) require_same_seed(windows, s.seed);
  if (s.gives_rate) optimizer.set_configs({}, {{"Adam.alpha", s.rate}});
  BestModel best(model, run, s.save);
  if (s.save.empty())
    require_separate_files({{"--text", s.text}, {"--checkpoint", s.checkpoint}}, {{"--save", best.path()}});
  nn::ScalarLog log(s.log, optimizer.get_epoch());
  nn::ProgressLine progress(s.steps, optimizer.get_epoch());
  const auto start = std::chrono::steady_clock::now();
  for (unsigned step = optimizer.get_epoch() + 1; step <= s.steps; ++step) {
    const Node loss = model.loss<Node>(text.training, windows.next());
    recent.add(loss);
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    graph.clear();
    progress.update(step, [&] { return "loss " + std::to_string(recent.mean()); });
    const bool validates = step % s.every == 0 || step == s.steps;
    if (validates) {
      const double held_out = loss_over_all(model, text.held_out, s);
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      run.history["held-out loss"].push_back(held_out);
      log.add("loss/training", step, recent.mean());
      log.add("loss/held out", step, held_out);
      progress.clear();
      std::printf("step %5u: training %.4f, held out %.4f, %.1f s\n", step, recent.mean(), held_out, time.count());
      recent.reset();
      best.offer(held_out);
    }
    if (const int signal = autosave.after_step(validates)) {
      progress.clear();
      std::printf("stopped after step %u; the same command continues from %s\n", step, printable(s.checkpoint).c_str());
      std::exit(128 + signal);
    }
  }
  if (!best.exists()) best.offer(loss_over_all(model, text.held_out, s));  // A continued run may have had no step left.
  best.restore();
  model.set_training(false);
  s.save = best.path();
  return best.loss();
}

// Continues the start of the held-out text.
Ids write(LanguageModel &model, const Text &text, const Settings &s) {
  Ids ids(text.held_out.begin(), text.held_out.begin() + s.context);
  for (unsigned i = 0; i < s.sample; ++i) {
    const Tensor last = F::pick(model.logits<Tensor>(Ids(ids.end() - s.context, ids.end())), {s.context - 1}, 1);
    ids.push_back(F::random::categorical(last, 0, {.temperature = 0.8f}).to_ids()[0]);
  }
  return {ids.begin() + s.context, ids.end()};
}

int main(int argc, char **argv) try {
  Settings s;
  CLI::App app("Trains a character language model on a text, of which the last tenth is held out.");
  add_options(app, s);
  CLI11_PARSE(app, argc, argv);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  require_separate_files({{"--text", s.text}}, {{"--checkpoint", s.checkpoint}, {"--save", s.save}});
  const Text text = read_text(s.text, s.context);
  const auto device = make_device(s.device);
  device->set_seed(s.seed);
  device->set_deterministic(s.deterministic);
  device->set_precision(PRECISIONS.at(s.precision));
  Device::set_default(*device);
  std::printf("text: %zu characters, %zu distinct\ndevice: %s\n", text.training.size() + text.held_out.size(),
              text.alphabet.size(), device->description().c_str());
  LanguageModel model({text.alphabet.begin(), text.alphabet.end()}, s);
  const double best = train(model, text, s);
  std::printf("\n%s\n\nsaved in %s\nvalidation loss: %.4f\n", model_output(text.spell(write(model, text, s))).c_str(),
              printable(s.save).c_str(), best);
} catch (const std::exception &error) {
  return report_failure("char_lm", error);
}
