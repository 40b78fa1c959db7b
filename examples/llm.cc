// Generates text with a published language model, or fine-tunes it on a text of your own.
#include <chrono>

#include "common/output_folder.h"
#include "common/stop_request.h"
#include "common/weights.h"
#include "llm/decoding.h"
#include "llm/options.h"
#include "llm/published.h"
#include "llm/tokenizer.h"

using namespace primitiv;
using Clock = std::chrono::steady_clock;

constexpr std::size_t MOST_TEXT_MEBIBYTES = 1024;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// Each stretch that is not UTF-8 becomes U+FFFD.
std::string repaired(const std::string &bytes) {
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
}

// A byte-order mark and the kind of line ends make no difference.
Ids read_tokens(const std::string &path, const Tokenizer &tokenizer) {
  const std::string bytes = read_file(path, MOST_TEXT_MEBIBYTES);
  std::string text;
  for (std::size_t i = bytes.starts_with("\uFEFF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  if (text.find('\0') != text.npos || repaired(text) != text)
    throw std::runtime_error(path + " is not UTF-8 text; save it as UTF-8");
  return tokenizer.encode(text);
}

void generate(LanguageModel &model, const Tokenizer &tokenizer, const Settings &s) {
  if (repaired(s.prompt) != s.prompt) throw std::runtime_error("the prompt is not UTF-8 text");
  Ids text = tokenizer.encode(s.prompt);
  if (text.empty()) throw std::runtime_error("the prompt must not be empty");
  const Decoding decoding = read_decoding(s.model, s.temperature, text.size());
  if (text.size() + s.tokens > model.context) {
    throw std::runtime_error("the model sees at most " + std::to_string(model.context) +
                             " tokens, but the prompt has " + std::to_string(text.size()) + " and --tokens is " +
                             std::to_string(s.tokens));
  }
  std::string unfinished;  // A token may end within a character.
  const auto print = [&](std::uint32_t id) {
    unfinished += s.prints_ids ? std::to_string(id) + " " : tokenizer.decode(id);
    if (!repaired(unfinished).ends_with("\uFFFD"))
      std::cout << model_output(repaired(std::exchange(unfinished, ""))) << std::flush;
  };
  std::ranges::for_each(text, print);

  const auto start = Clock::now();
  Cache cache;
  Tensor states = model.states(text, cache);
  if (!s.logits.empty()) io::write_npy(s.logits, io::to_array(model.logits(states)));
  states = F::slice(states, 1, text.size() - 1, text.size());
  unsigned count = 0;
  for (; count < s.tokens; ++count) {
    if (count > 0) states = model.states({text.back()}, cache);
    text.push_back(decoding.choose(model.logits(states), text));
    if (decoding.ends_text(text.back())) break;
    print(text.back());
  }
  std::cout << model_output(repaired(unfinished)) << std::endl;
  std::fprintf(stderr, "%u tokens in %.3f s\n", count, seconds_since(start));
}

void train(LanguageModel &model, Model &trained, const Ids &text, const Settings &s) {
  const unsigned last = text.size() - 1, length = std::min({s.context, model.context, last});
  nn::Batches windows((last - 1) / length + 1, s.batch, s.in_order ? std::nullopt : std::optional(s.seed));
  optimizers::AdamW optimizer(s.rate > 0 ? s.rate : s.lora ? 5e-4f : 5e-5f);
  optimizer.add(trained);
  optimizer.set_gradient_clipping(1);
  Graph graph;
  Graph::set_default(graph);
  for (unsigned step = 1; step <= s.steps; ++step) {
    const auto start = Clock::now();
    Ids inputs, targets;
    for (const unsigned window : windows.next()) {
      const auto first = text.begin() + std::min(window * length, last - length);
      inputs.insert(inputs.end(), first, first + length);
      targets.insert(targets.end(), first + 1, first + length + 1);
    }
    const Node loss = F::sequence_cross_entropy(model.logits(model.states(inputs, length)), targets);
    const Tensor value = graph.forward(loss);
    loss.backward();
    optimizer.update();
    optimizer.reset_gradients();  // Now, so that they do not outlive the step.
    graph.clear();
    const float mean = value.to_float();
    std::printf("step %u: loss %.5f, %.3f s\n", step, mean, seconds_since(start));
    if (!std::isfinite(mean)) throw std::runtime_error("training diverged; try a lower --rate");
    if (StopRequest::has_come()) {
      std::printf("stopped after step %u\n", step);
      return;
    }
  }
}

void finetune(LanguageModel &model, const Tokenizer &tokenizer, const Settings &s) {
  const Ids text = read_tokens(s.text, tokenizer);
  if (text.size() < 2) throw std::runtime_error(s.text + " is too short: it needs at least 2 tokens");
  FileOptions inputs = model_files(s.model);
  inputs.push_back({"--text", s.text});
  const OutputFolder output(s.save, s.overwrites, inputs, bytes_of(model));
  const auto companions = companion_files(model, s.model);
  std::optional<Adapter> adapter;
  if (s.lora) adapter.emplace(model, s.rank);

  const StopRequest stop;
  std::printf("text: %zu tokens\ndevice: %s\n", text.size(), Device::get_default().description().c_str());
  train(model, adapter ? static_cast<Model &>(*adapter) : model, text, s);
  output.write([&](const Path &folder) {
    if (adapter) adapter->save_and_merge(folder / "adapter");
    // No loss has shown what the last update did, and weights may be finite yet overflow.
    require_finite(model);
    Cache cache;
    require_finite(model.logits(model.states({text[0]}, cache)), "the logits");
    nn::save_pytorch(model, folder);
    for (const auto &[name, contents] : companions) write_file(folder / name, contents);
  });
  std::printf("saved in %s\n", printable(s.save).c_str());
}

int main(int argc, char **argv) try {
  Settings s;
  CLI::App app("Runs or fine-tunes a published GPT-2 or Llama-style model.");
  add_options(app, s);
  CLI11_PARSE(app, argc, argv);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  const Path tokenizer_file = Path(s.model) / "tokenizer.json";
  if (app.got_subcommand("tokenize")) {
    for (const std::uint32_t id : read_tokens(s.text, Tokenizer(tokenizer_file))) std::cout << id << ' ';
    std::cout << '\n';
    return 0;
  }
  require_separate_files(model_files(s.model), {{"--logits", s.logits}});
  const auto device = make_device(s.device);
  device->set_seed(s.seed);
  Device::set_default(*device);
  const bool generates = app.got_subcommand("generate");
  const auto model = load_model(s.model, /*keeps_type=*/generates);
  (generates ? generate : finetune)(*model, Tokenizer(tokenizer_file), s);
  return StopRequest::exit_status();
} catch (const std::exception &error) {
  return report_failure("llm", error);
}
