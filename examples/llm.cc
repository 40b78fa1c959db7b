// Generates text with a published language model, or fine-tunes it on a text of your own.
#include <chrono>

#include "llm/options.h"
#include "llm/published.h"
#include "llm/tokenizer.h"

using namespace primitiv;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// Each stretch that is not UTF-8 becomes U+FFFD.
std::string repaired(const std::string &bytes) {
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
}

// A byte-order mark and the kind of line ends make no difference.
Ids read_tokens(const std::string &path, const Tokenizer &tokenizer) {
  const std::string bytes = read_file(path);
  std::string text;
  for (std::size_t i = bytes.starts_with("\uFEFF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  if (text.find('\0') != text.npos || repaired(text) != text)
    throw std::runtime_error(path + " is not UTF-8 text; save it as UTF-8");
  return tokenizer.encode(text);
}

void generate(LanguageModel &model, const Tokenizer &tokenizer, const Settings &s) {
  Ids ids = tokenizer.encode(s.prompt);
  if (ids.empty()) throw std::runtime_error("the prompt must not be empty");
  const Ids endings = last_tokens(s.model);
  if (ids.size() + s.tokens > model.context) {
    throw std::runtime_error("the model sees at most " + std::to_string(model.context) +
                             " tokens, but the prompt has " + std::to_string(ids.size()) + " and --tokens is " +
                             std::to_string(s.tokens));
  }
  std::string unfinished;  // A token may end within a character.
  const auto print = [&](std::uint32_t id) {
    unfinished += s.prints_ids ? std::to_string(id) + " " : tokenizer.decode(id);
    if (!repaired(unfinished).ends_with("\uFFFD")) std::cout << repaired(std::exchange(unfinished, "")) << std::flush;
  };
  std::ranges::for_each(ids, print);

  const auto start = Clock::now();
  Cache cache;
  Tensor states = model.states(ids, cache);
  if (!s.logits.empty()) io::write_npy(s.logits, io::to_array(model.logits(states)));
  unsigned count = 0;
  for (; count < s.tokens; ++count) {
    if (count > 0) states = model.states(ids, cache);
    const Tensor scores = model.logits(F::slice(states, 1, ids.size() - 1, ids.size()));
    ids = F::random::categorical(scores, 0, {.temperature = s.temperature}).to_ids();
    if (std::ranges::count(endings, ids[0]) > 0) break;
    print(ids[0]);
  }
  std::cout << repaired(unfinished) << std::endl;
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
  }
}

void finetune(LanguageModel &model, const Tokenizer &tokenizer, const Settings &s) {
  const Ids text = read_tokens(s.text, tokenizer);
  if (text.size() < 2) throw std::runtime_error(s.text + " is too short: it needs at least 2 tokens");
  prepare_output_folder(s.save, s.model);
  std::printf("text: %zu tokens\ndevice: %s\n", text.size(), Device::get_default().description().c_str());
  if (s.lora) {
    Adapter adapter(model, s.rank);
    train(model, adapter, text, s);
    adapter.save_and_merge(Path(s.save) / "adapter");
  } else {
    train(model, model, text, s);
  }
  save_model(model, s.model, s.save);
  std::printf("saved in %s\n", s.save.c_str());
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
  const auto device = make_device(s.device);
  device->set_seed(s.seed);
  Device::set_default(*device);
  const bool generates = app.got_subcommand("generate");
  const auto model = load_model(s.model, /*keeps_type=*/generates);
  (generates ? generate : finetune)(*model, Tokenizer(tokenizer_file), s);
} catch (const std::exception &error) {
  std::fprintf(stderr, "llm: %s\n", error.what());
  return 1;
}
