// Generates text or converses with a published language model, or fine-tunes it on your own texts or conversations.
#include <unistd.h>

#include <chrono>

#include "llm/options.h"

using namespace primitiv;
using Clock = std::chrono::steady_clock;
using Examples = std::vector<models::Example>;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

bool show(const std::string &text) { return static_cast<bool>(std::cout << model_output(text) << std::flush); }

void generate(models::LanguageModel &model, const text::Tokenizer &tokenizer, const Settings &s) {
  const text::Ids prompt = tokenizer.encode(*s.prompt);
  if (prompt.empty()) throw std::runtime_error("the prompt must not be empty");
  models::GenerationOptions options = models::read_generation_options(s.model, s.temperature.value_or(0));
  options.max_new_tokens = s.tokens.value_or(64);
  if (prompt.size() + options.max_new_tokens > model.context()) {
    throw std::runtime_error("the model sees at most " + std::to_string(model.context()) +
                             " tokens, but the prompt has " + std::to_string(prompt.size()) + " and --tokens is " +
                             std::to_string(options.max_new_tokens));
  }
  text::DecodeStream stream(tokenizer, {}, /*skip_special_tokens=*/false);
  const auto print = [&](std::uint32_t id) { return show(s.prints_ids ? std::to_string(id) + " " : stream.push(id)); };
  std::ranges::for_each(prompt, print);

  const auto start = Clock::now();
  models::Cache cache;
  if (!s.logits.empty()) {
    const Tensor logits = model.logits(model.states(prompt, cache));
    io::write_npy(s.logits, io::to_array(functions::cast(logits, ElementType::F32)));
  }
  const text::Ids added = models::generate(model, prompt, options, print, &cache);
  show(stream.finish() + "\n");
  std::fprintf(stderr, "%zu tokens in %.3f s\n", added.size(), seconds_since(start));
}

void chat(models::LanguageModel &model, const text::Tokenizer &tokenizer, const Settings &s) {
  models::GenerationOptions options = models::read_generation_options(s.model, s.temperature);
  options.max_new_tokens = s.tokens.value_or(options.max_new_tokens);
  models::Chat conversation(model, tokenizer, options);
  conversation.variables = s.variables;
  if (!s.system.empty()) conversation.messages.push_back({"system", s.system});
  if (s.prompt) {
    const auto start = Clock::now();
    conversation.reply(*s.prompt, show);
    show("\n");
    std::fprintf(stderr, "%zu tokens in %.3f s\n", conversation.answer_length(), seconds_since(start));
    return;
  }
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  for (std::string line; std::cerr << (is_typed ? "> " : "") && std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) continue;
    const std::size_t earlier = conversation.messages.size();
    try {
      conversation.reply(line, show);
      show("\n");
      if (conversation.messages.size() < earlier + 2) std::cerr << "(the earliest messages no longer fit)\n";
    } catch (const Error &error) {
      if (!is_typed) throw;
      report_failure("llm", error);
    }
  }
}

models::ExampleFile read_data(const std::string &path, const models::LanguageModel &model,
                              const text::Tokenizer &tokenizer, const Settings &s) {
  models::ExampleFile file = models::read_examples(path, model, tokenizer, s.reading);
  std::size_t tokens = 0, scored = 0;
  for (const models::Example &example : file.examples) {
    tokens += example.ids.size() - 1;
    scored += models::count_scored(example);
  }
  std::printf("%s: %zu %s with %zu tokens, of which %zu are scored\n", printable(path).c_str(), file.examples.size(),
              file.format == models::TextFormat::PLAIN ? "windows" : "examples", tokens, scored);
  if (file.cut > 0) std::printf("cut at the end of the context: %zu\n", file.cut);
  if (file.left_out > 0) std::printf("left out, with no answer within the context: %zu\n", file.left_out);
  return file;
}

// Moves a share of the examples, evenly spread, into the result.
Examples set_aside(Examples &examples, double share) {
  if (examples.size() < 2) throw std::runtime_error("--held-out-share needs at least two examples");
  const std::size_t all = examples.size(), count = std::clamp<std::size_t>(std::lround(share * all), 1, all - 1);
  Examples kept, held_out;
  for (std::size_t i = 0; i < all; ++i)
    ((i + 1) * count / all > held_out.size() ? held_out : kept).push_back(std::move(examples[i]));
  examples = std::move(kept);
  std::printf("held out: %zu\n", held_out.size());
  return held_out;
}

void train(FineTuning &session, const models::Trainer &trainer, models::LanguageModel &model, const Examples &held_out,
           const Settings &s) {
  const unsigned steps = trainer.options().steps;
  const unsigned evaluate_every = s.evaluate_every > 0 ? s.evaluate_every : (steps + 4) / 5;
  // A terminal has the progress line for the steps between.
  const unsigned print_every = isatty(STDOUT_FILENO) != 0 ? (steps + 19) / 20 : 1;
  const auto evaluate = [&] {
    const double loss = model.mean_loss(held_out, trainer.options().batch);
    std::printf("held-out loss after step %u: %.5f\n", trainer.steps_done(), loss);
    session.log("loss/held-out", loss);
  };
  if (!held_out.empty() && trainer.steps_done() == 0) evaluate();
  std::size_t tokens = 0;
  double seconds = 0;
  auto start = Clock::now();
  session.run([&](const models::StepResult &result) {
    const unsigned step = trainer.steps_done();
    tokens += result.items;
    seconds += seconds_since(start);
    const bool evaluates = !held_out.empty() && (step % evaluate_every == 0 || step == steps);
    if (step % print_every == 0 || step == steps || evaluates) {
      session.clear_line();
      std::printf("step %u: loss %.5f, %.3f s, %zu tokens\n", step, result.loss, seconds_since(start), result.items);
    }
    if (evaluates) evaluate();
    start = Clock::now();
  });
  if (tokens > 0) std::printf("trained on %zu tokens in %.3f s, %.0f a second\n", tokens, seconds, tokens / seconds);
}

void finetune(models::LanguageModel &model, const text::Tokenizer &tokenizer, const Settings &s) {
  std::optional<models::Adapter> adapter;
  if (s.lora) adapter.emplace(model, s.adapting);
  FineTuning session(s.saves_adapter_only ? static_cast<Model &>(*adapter) : model, s,
                     {{"--text", s.text}, {"--held-out", s.held_out}});
  models::ExampleFile data = read_data(s.text, model, tokenizer, s);
  Examples held_out;
  if (!s.held_out.empty()) held_out = read_data(s.held_out, model, tokenizer, s).examples;
  if (s.held_out_share > 0) held_out = set_aside(data.examples, s.held_out_share);

  models::TrainingOptions options = s.training;
  options.seed = s.in_order ? std::nullopt : std::optional(s.seed);
  options.dropout = s.has_dropout;
  if (data.format == models::TextFormat::PLAIN) {
    if (options.batch == 0) options.batch = 4;
    if (options.steps == 0 && options.epochs == 0) options.steps = 100;
  }
  const text::Ids first_token = {data.examples[0].ids[0]};
  models::Trainer trainer = adapter ? models::Trainer(*adapter, std::move(data.examples), options)
                                    : models::Trainer(model, std::move(data.examples), options);
  session.start(trainer);
  train(session, trainer, model, held_out, s);
  session.save([&](const Path &folder) {
    models::Cache cache;
    require_finite(model.logits(model.states(first_token, cache)));
    if (adapter) adapter->save_pretrained(folder / "adapter");
    if (s.saves_adapter_only) return;
    if (adapter) adapter->merge();
    model.save_pretrained(folder, s.saved_type);
  });
}

// --model may name an adapter's folder, or one that `finetune --adapter-only` has written.
void find_base_model(Settings &s) {
  const Path folder = exists(Path(s.model) / "config.json") || !exists(Path(s.model) / "adapter")
                          ? Path(s.model)
                          : Path(s.model) / "adapter";
  if (!exists(folder / "adapter_config.json")) return;
  if (!s.adapter.empty() || !s.save.empty())
    throw std::runtime_error(folder.string() +
                             " has an adapter_config.json; name a merged model or the base as --model");
  s.adapter = folder;
  s.model = models::base_folder_of(folder);
}

int main(int argc, char **argv) try {
  Settings s;
  CLI::App app("Runs or fine-tunes a published GPT-2, Llama, Mistral, Qwen or Gemma.");
  add_options(app, s);
  CLI11_PARSE(app, argc, argv);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  find_base_model(s);
  if (app.got_subcommand("tokenize")) {
    for (const std::uint32_t id : text::Tokenizer(s.model).encode(models::read_text(s.text))) std::cout << id << ' ';
    std::cout << '\n';
    return 0;
  }
  require_separate_files(model_files("--model", s.model), {{"--logits", s.logits}});
  require_separate_files(model_files("--adapter", s.adapter), {{"--logits", s.logits}});
  const bool trains = app.got_subcommand("finetune");
  const auto device = open_device(s, trains);
  models::LanguageModel model(s.model);
  std::optional<models::Adapter> adapter;
  if (!s.adapter.empty()) adapter.emplace(models::Adapter::from_pretrained(model, s.adapter));
  device->set_seed(s.seed);  // Making an adapter draws numbers.
  (trains ? finetune : app.got_subcommand("chat") ? chat : generate)(model, text::Tokenizer(s.model), s);
  return StopRequest::exit_status();
} catch (const std::exception &error) {
  return report_failure("llm", error);
}
