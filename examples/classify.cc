// Fine-tunes a published ResNet on a folder of images, and reports its accuracy on images that it has not seen.
#include <primitiv/data.h>

#include <chrono>

#include "classify/options.h"
#include "classify/resnet.h"

using namespace primitiv;

// Takes the first image of each class and every fifth after it, except from a class of one.
data::ImageFiles hold_out(data::ImageFiles &files) {
  const data::ImageFiles all = std::exchange(files, {{}, {}, files.classes});
  data::ImageFiles held_out = files;
  std::vector<unsigned> sizes(all.classes.size()), seen = sizes;
  for (const unsigned label : all.labels) ++sizes[label];
  for (std::size_t i = 0; i < all.paths.size(); ++i) {
    const unsigned label = all.labels[i];
    data::ImageFiles &part = seen[label]++ % 5 == 0 && sizes[label] > 1 ? held_out : files;
    part.paths.push_back(all.paths[i]);
    part.labels.push_back(label);
  }
  if (held_out.paths.empty()) throw std::runtime_error("there are too few images to hold any out");
  return held_out;
}

// The folder may lack some of the classes.
data::ImageFiles list_with_classes(const std::string &folder, const std::vector<std::string> &classes) {
  data::ImageFiles files = data::list_images(folder);
  for (unsigned &label : files.labels) {
    const std::string &name = files.classes[label];
    label = std::ranges::find(classes, name) - classes.begin();
    if (label == classes.size()) throw std::runtime_error("the class " + name + " is in " + folder + " alone");
  }
  files.classes = classes;
  return files;
}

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
  for (const auto &[path, message] : loader.skipped()) std::fprintf(stderr, "%s\n", message.c_str());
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

void save(const Classifier &classifier, const std::vector<std::string> &classes, const Settings &s) {
  Json config = read_json(Path(s.model) / "config.json", [](const Json &json) { return json; });
  config["num_classes"] = classes.size();
  config["label_names"] = classes;
  config["pretrained_cfg"].merge_patch({{"num_classes", classes.size()},
                                        {"input_size", {3, s.size, s.size}},
                                        {"test_input_size", nullptr},
                                        {"interpolation", "bilinear"},
                                        {"crop_pct", 1.0}});
  nn::save_pytorch(classifier.model, s.save);
  write_file(Path(s.save) / "config.json", config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  std::printf("saved in %s\n", s.save.c_str());
}

int main(int argc, char **argv) try {
  Settings s;
  CLI::App app("Fine-tunes a published ResNet on a folder of images.");
  add_options(app, s);
  CLI11_PARSE(app, argc, argv);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  data::ImageFiles files = data::list_images(s.images);
  if (files.classes.size() < 2) throw std::runtime_error(s.images + " needs subfolders for at least two classes");
  const data::ImageFiles held_out = s.held_out.empty() ? hold_out(files) : list_with_classes(s.held_out, files.classes);
  const auto device = make_device(s.device);
  device->set_seed(s.seed);
  Device::set_default(*device);
  Classifier classifier(s.model, files.classes.size());
  if (s.size == 0) s.size = classifier.config.size;
  if (!s.save.empty()) prepare_output_folder(s.save, s.model);
  std::printf("images: %zu to train on and %zu held out, in %zu classes\ndevice: %s\n", files.paths.size(),
              held_out.paths.size(), files.classes.size(), device->description().c_str());
  train(classifier, files, s);
  if (!s.save.empty()) save(classifier, files.classes, s);
  std::printf("held-out accuracy: %.2f%%\n", 100 * accuracy(classifier, held_out, s));
} catch (const std::exception &error) {
  std::fprintf(stderr, "classify: %s\n", error.what());
  return 1;
}
