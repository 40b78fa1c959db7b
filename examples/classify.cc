// Fine-tunes a published model on labelled images or texts, predicts with it, and measures its accuracy.
#include <chrono>

#include "classify/options.h"
#include "classify/splits.h"

using namespace primitiv;
using Names = std::vector<std::string>;

// All that differs between the two kinds of data.
struct Images {
  using Samples = data::ImageFiles;
  static constexpr const char *NAME = "images", *COLUMN = "path";

  static Samples read(const std::string &path, const Settings &) { return data::list_images(path); }
  static const Names &items(const Samples &samples) { return samples.paths; }
  static Names unlabelled(const Settings &s) {
    Names given = s.inputs, paths;
    if (!s.images.empty()) given.insert(given.begin(), s.images);
    for (const std::string &path : given) {
      const Names found = is_directory(Path(path)) ? data::find_images(path) : Names{path};
      if (found.empty()) throw std::runtime_error(path + " holds no image");
      paths.insert(paths.end(), found.begin(), found.end());
    }
    return paths;
  }

  Images(const Settings &s, const Names &classes)
      : model(s.model, classes, s.size), skips_damaged(s.augmentation.skip_damaged) {}
  models::Trainer trainer(const Samples &samples, const Settings &s) {
    return {model, samples, s.training, s.augmentation};
  }
  std::vector<models::Prediction> predict(const Names &paths) {
    return model.predict(paths, skips_damaged ? &skipped : nullptr);
  }
  Tensor some_logits() {
    const Shape shape = {model.size(), model.size(), 3};
    return model.logits<Tensor>({shape, std::vector<std::uint8_t>(shape.size(), 128), {}});
  }

  models::ImageClassifier model;
  bool skips_damaged;
  models::SkippedFiles skipped;
};

struct Texts {
  using Samples = models::LabelledTexts;
  static constexpr const char *NAME = "texts", *COLUMN = "text";

  static Samples read(const std::string &path, const Settings &s) {
    return models::read_labelled_texts(path, s.columns);
  }
  static const Names &items(const Samples &samples) { return samples.texts; }
  static Names unlabelled(const Settings &s) {
    Names texts = s.texts.empty() ? Names() : models::read_texts(s.texts, s.columns);
    texts.insert(texts.end(), s.inputs.begin(), s.inputs.end());
    return texts;
  }

  Texts(const Settings &s, const Names &classes) : model(s.model, classes, s.context) {}
  models::Trainer trainer(const Samples &samples, const Settings &s) { return {model, samples, s.training}; }
  std::vector<models::Prediction> predict(const Names &texts) { return model.predict(texts); }
  Tensor some_logits() { return model.logits<Tensor>({model.encode("a")}); }

  models::TextClassifier model;
  models::SkippedFiles skipped;
};

// The data to train on, and that to hold out, which may be none.
Splits splits_of(const Settings &s) {
  Splits splits = s.images.empty() ? Splits{s.texts, {}} : find_splits(s.images);
  if (!s.held_out.empty() || s.trains_on_all) splits.held_out = s.held_out;
  return splits;
}

void list_skipped(const models::SkippedFiles &skipped, std::FILE *summary) {
  for (const auto &[path, message] : skipped) std::fprintf(stderr, "%s\n", printable(message).c_str());
  if (!skipped.empty()) std::fprintf(summary, "damaged files skipped: %zu\n", skipped.size());
}

template <typename Kind>
models::Evaluation report(Kind &kind, const typename Kind::Samples &samples, const char *name) {
  const std::vector<std::uint32_t> labels = kind.model.own_labels(samples.labels, samples.classes);
  const models::Evaluation evaluation(kind.predict(Kind::items(samples)), labels, kind.model.classes());
  list_skipped(kind.skipped, stdout);
  std::cout << evaluation << std::flush;
  std::printf("%sloss: %.4f\n%saccuracy: %.2f%%\n", name, evaluation.loss, name, 100 * evaluation.accuracy);
  return evaluation;
}

void train(FineTuning &session, const models::Trainer &trainer) {
  const auto start = std::chrono::steady_clock::now();
  double total = 0, count = 0;
  session.run([&](const models::StepResult &result) {
    total += result.loss;
    count += result.items > 0;
    if (count == 0 || (trainer.steps_done() % 20 != 0 && !session.is_finished())) return;
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    session.clear_line();
    std::printf("step %u of %u: loss %.4f, %.1f s\n", trainer.steps_done(), trainer.options().steps, total / count,
                time.count());
    total = count = 0;
  });
  list_skipped(trainer.skipped(), stdout);
}

template <typename Kind>
void finetune(const Settings &s) {
  const Splits splits = splits_of(s);
  typename Kind::Samples samples = Kind::read(splits.training, s), held_out;
  if (samples.classes.size() < 2) throw std::runtime_error(splits.training.string() + " needs at least two classes");
  if (!s.trains_on_all) held_out = splits.held_out.empty() ? models::hold_out(samples) : Kind::read(splits.held_out, s);
  Kind kind(s, samples.classes);
  kind.model.own_labels(held_out.labels,
                        held_out.classes);  // An unknown class is an error now, and not after training.

  FileOptions inputs = {{"--images", s.images}, {"--texts", s.texts}, {"--held-out", s.held_out}};
  if constexpr (std::same_as<Kind, Images>) {
    for (const std::string &path : samples.paths) inputs.push_back({"--images", path});
    for (const std::string &path : held_out.paths) inputs.push_back({"the held-out images", path});
  }
  FineTuning session(kind.model, s, inputs);
  models::Trainer trainer = kind.trainer(samples, s);
  session.start(trainer);
  if (!splits.held_out.empty()) std::printf("held out: %s\n", printable(splits.held_out.string()).c_str());
  std::printf("%s: %zu to train on and %zu held out, in %zu classes\n", Kind::NAME, samples.labels.size(),
              held_out.labels.size(), samples.classes.size());
  if (kind.model.known_classes() > 0) std::printf("classes that the model knows: %u\n", kind.model.known_classes());
  train(session, trainer);
  session.save([&](const Path &folder) {
    require_finite(kind.some_logits());
    kind.model.save_pretrained(folder, ElementType::F32);
  });
  if (StopRequest::has_come() || held_out.labels.empty()) return;
  const models::Evaluation evaluation = report(kind, held_out, "held-out ");
  session.log("loss/held-out", evaluation.loss);
  session.log("accuracy/held-out", evaluation.accuracy);
}

template <typename Kind>
void evaluate(const Settings &s) {
  const Splits splits = splits_of(s);
  const Path path = splits.held_out.empty() ? splits.training : splits.held_out;
  const typename Kind::Samples samples = Kind::read(path, s);
  Kind kind(s, {});
  std::printf("%s: %zu in %s\n", Kind::NAME, samples.labels.size(), printable(path.string()).c_str());
  report(kind, samples, "");
}

// Quoted if need be, and with an apostrophe before what a spreadsheet would take for a formula.
std::string csv_cell(std::string text) {
  const bool is_number = text.find_first_not_of("0123456789.", 1) == text.npos && text.find_first_of("+-") == 0;
  if (text.find_first_of("=+-@\t\r") == 0 && !is_number) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == text.npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

template <typename Kind>
void predict(const Settings &s) {
  const Names items = Kind::unlabelled(s);
  FileOptions inputs = model_files("--model", s.model);
  inputs.push_back({"--texts", s.texts});
  if constexpr (std::same_as<Kind, Images>) {
    for (const std::string &path : items) inputs.push_back({"the images", path});
  }
  require_separate_files(inputs, {{"--logits", s.logits}});
  Kind kind(s, {});
  const std::vector<models::Prediction> predictions = kind.predict(items);
  std::printf("%s,label,probability\n", Kind::COLUMN);
  std::vector<float> logits;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (predictions[i].logits.empty()) continue;
    const std::string cells = csv_cell(items[i]) + "," + csv_cell(kind.model.classes()[predictions[i].label]);
    std::cout << model_output(cells) << ',' << std::fixed << std::setprecision(4) << predictions[i].probability << '\n';
    logits.insert(logits.end(), predictions[i].logits.begin(), predictions[i].logits.end());
  }
  list_skipped(kind.skipped, stderr);
  if (!std::cout.flush()) throw std::runtime_error("cannot write the predictions");
  if (s.logits.empty()) return;
  const std::size_t classes = kind.model.classes().size();
  const auto *bytes = reinterpret_cast<const std::uint8_t *>(logits.data());
  io::write_npy(s.logits,
                {ElementType::F32, {logits.size() / classes, classes}, {bytes, bytes + sizeof(float) * logits.size()}});
}

template <typename Kind>
void run(const CLI::App &app, const Settings &s) {
  if ((std::same_as<Kind, Images> ? s.images : s.texts).empty() && (s.inputs.empty() || !(s.images + s.texts).empty()))
    throw std::runtime_error(s.model + " is a model of " + Kind::NAME + ", so it needs --" + Kind::NAME);
  const bool trains = app.got_subcommand("finetune");
  const auto device = open_device(s, trains);
  (trains ? finetune<Kind> : app.got_subcommand("predict") ? predict<Kind> : evaluate<Kind>)(s);
}

int main(int argc, char **argv) try {
  Settings s;
  CLI::App app("Fine-tunes a published BERT, ViT or ResNet on labelled texts or images, and predicts with it.");
  add_options(app, s);
  try {
    app.parse(arguments_of(argc, argv));
  } catch (const CLI::ParseError &error) {
    return app.exit(error);
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  s.training.seed = s.seed;
  s.augmentation.flip = !s.keeps_sides;
  (models::reads_images(s.model) ? run<Images> : run<Texts>)(app, s);
  return StopRequest::exit_status();
} catch (const std::exception &error) {
  return report_failure("classify", error);
}
