// Fine-tunes a published ResNet on a folder of images, and reports its accuracy on images that it has not seen.
#include <primitiv/data.h>

#include <chrono>

#include "classify/image_sets.h"
#include "classify/options.h"
#include "classify/resnet.h"
#include "common/output_folder.h"
#include "common/stop_request.h"
#include "common/weights.h"

using namespace primitiv;

// The published network under a new last layer.
class Classifier {
 public:
  Classifier(const Path &folder, unsigned classes)
      : config(read_json(folder / "config.json", [](const Json &json) { return ResNetConfig(json); })),
        model(config),
        head_(model.features(), classes) {
    nn::load_pytorch(model, folder,
                     {.rename = [](const std::string &key) { return key.starts_with("fc.") ? "" : key; }});
    model.add("fc", head_);
  }

  template <typename Var>
  Var scores(const data::ImageBatch &batch) {
    return head_(model(data::normalize(F::input_bytes<Var>(batch.shape, batch.pixels), config.mean, config.deviation)));
  }

  const ResNetConfig config;
  ResNet model;

 private:
  nn::Linear head_;
};

void list_skipped(const data::ImageLoader &loader) {
  for (const auto &[path, message] : loader.skipped()) std::fprintf(stderr, "%s\n", printable(message).c_str());
  if (!loader.skipped().empty()) std::printf("damaged files skipped: %zu\n", loader.skipped().size());
}

void train(Classifier &classifier, const data::ImageFiles &files, const Settings &s) {
  const auto augment = [&](const data::Image &image, data::Random &random) {
    const data::Image part = data::random_crop(image, s.size, s.size, random, s.least_area);
    return !s.keeps_sides && random.below(2) == 1 ? data::flip(part) : part;
  };
  nn::Batches batches(files.paths.size(), s.batch, s.seed);
  data::ImageLoader loader(files, batches, {.transform = augment, .skip_damaged = s.skips_damaged});
  const unsigned steps = s.epochs * batches.per_epoch(), warmup = steps / 10;
  optimizers::AdamW optimizer(s.rate);
  optimizer.add(classifier.model);
  optimizer.set_schedule(optimizers::warmup_schedule(warmup, optimizers::cosine_schedule(steps - warmup)));
  Graph graph;
  Graph::set_default(graph);
  nn::Meter recent;
  const auto start = std::chrono::steady_clock::now();
  for (unsigned step = 1; step <= steps; ++step) {
    if (const data::ImageBatch batch = loader.next(); !batch.labels.empty()) {
      const Node losses = F::softmax_cross_entropy(classifier.scores<Node>(batch), batch.labels, 0);
      recent.add(losses);
      optimizer.reset_gradients();
      F::batch::mean(losses).backward();
      optimizer.update();
      graph.clear();
    }
    if (StopRequest::has_come()) {
      std::printf("stopped after step %u of %u\n", step, steps);
      break;
    }
    if (recent.count() == 0 || (step % 20 != 0 && step != steps)) continue;
    const double loss = std::exchange(recent, {}).mean();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::printf("step %u of %u: loss %.4f, %.1f s\n", step, steps, loss, time.count());
    if (!std::isfinite(loss)) throw std::runtime_error("training diverged; try a lower --rate");
  }
  list_skipped(loader);
  if (optimizer.get_epoch() == 0) throw std::runtime_error("no image to train on could be read");
}

double accuracy(Classifier &classifier, const data::ImageFiles &files, const Settings &s) {
  const auto fit = [&](const data::Image &image, data::Random &) { return data::center_crop(image, s.size, s.size); };
  nn::Batches batches(files.paths.size(), s.batch);
  data::ImageLoader loader(files, batches, {.transform = fit, .skip_damaged = s.skips_damaged});
  classifier.model.set_training(false);
  nn::Meter hits;
  for (unsigned i = 0; i < batches.per_epoch(); ++i) {
    const data::ImageBatch batch = loader.next();
    if (!batch.labels.empty()) hits.add_hits(classifier.scores<Tensor>(batch), batch.labels);
    Device::get_default().wait();
  }
  list_skipped(loader);
  if (hits.count() == 0) throw std::runtime_error("no held-out image could be read");
  return hits.mean();
}

void save(Classifier &classifier, const Json &config, const OutputFolder &output, const Settings &s) {
  output.write([&](const Path &folder) {
    // No loss has shown what the last update did, and weights may be finite yet overflow.
    require_finite(classifier.model);
    classifier.model.set_training(false);
    const Shape shape = {s.size, s.size, 3};
    require_finite(classifier.scores<Tensor>({shape, std::vector<std::uint8_t>(shape.size(), 128), {}}), "the scores");
    nn::save_pytorch(classifier.model, folder);
    write_file(folder / "config.json", config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  });
  std::printf("saved in %s\n", printable(s.save).c_str());
}

FileOptions inputs_of(const Settings &s, const data::ImageFiles &files, const data::ImageFiles &held_out) {
  FileOptions inputs = model_files(s.model);
  inputs.push_back({"--images", s.images});
  inputs.push_back({"--held-out", s.held_out});
  for (const std::string &path : files.paths) inputs.push_back({"--images", path});
  for (const std::string &path : held_out.paths) inputs.push_back({"the held-out images", path});
  return inputs;
}

int main(int argc, char **argv) try {
  Settings s;
  CLI::App app("Fine-tunes a published ResNet on a folder of images.");
  add_options(app, s);
  CLI11_PARSE(app, argc, argv);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  ImageFolders folders = find_splits(s.images);
  if (!s.held_out.empty()) folders.held_out = s.held_out;
  data::ImageFiles files = data::list_images(folders.training);
  if (files.classes.size() < 2)
    throw std::runtime_error(folders.training.string() + " needs subfolders for at least two classes");
  const data::ImageFiles held_out =
      folders.held_out.empty() ? hold_out(files) : list_with_classes(folders.held_out, files.classes);
  const auto device = make_device(s.device);
  device->set_seed(s.seed);
  Device::set_default(*device);
  Classifier classifier(s.model, files.classes.size());
  if (s.size == 0) s.size = classifier.config.size();
  std::optional<OutputFolder> output;
  if (!s.save.empty()) output.emplace(s.save, s.overwrites, inputs_of(s, files, held_out), bytes_of(classifier.model));
  if (!folders.held_out.empty()) std::printf("held out: %s\n", printable(folders.held_out.string()).c_str());
  const Json config = tuned_config(read_json(Path(s.model) / "config.json"), files.classes, s.size);

  std::optional<StopRequest> stop;
  if (output) stop.emplace();
  std::printf("images: %zu to train on and %zu held out, in %zu classes\ndevice: %s\n", files.paths.size(),
              held_out.paths.size(), files.classes.size(), device->description().c_str());
  train(classifier, files, s);
  if (output) save(classifier, config, *output, s);
  stop.reset();
  if (StopRequest::has_come()) return StopRequest::exit_status();
  std::printf("held-out accuracy: %.2f%%\n", 100 * accuracy(classifier, held_out, s));
} catch (const std::exception &error) {
  return report_failure("classify", error);
}
