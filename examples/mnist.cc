// Trains a classifier of small grey images: a multilayer perceptron or a convolutional network, from mnist_model.h.
#include <chrono>

#include "common/resuming.h"
#include "common/terminal.h"
#include "mnist_model.h"
#include "mnist_options.h"

using Clock = std::chrono::steady_clock;

int main(int argc, char **argv) try {
  const Settings s = read_settings(argc, argv, "Trains a classifier on MNIST, or on a data set in the same format.");
  std::setvbuf(stdout, nullptr, _IONBF, 0);

  const DataSet source = find_data(s);
  std::printf("data set: %s in %s\n", source.name.c_str(), printable(source.folder).c_str());
  const io::MnistData data = io::read_mnist(source.folder);
  const auto device = make_device(s.device);
  device->set_seed(s.seed);
  device->set_deterministic(s.deterministic);
  device->set_precision(s.precision);
  Device::set_default(*device);
  std::printf("device: %s\n", device->description().c_str());
  Graph graph;
  Graph::set_default(graph);

  Classifier model(image_shape(data.train), s.model == "cnn");
  if (!s.load.empty()) model.load(s.load, /*with_stats=*/false);
  optimizers::Adam optimizer(0.001f);
  optimizer.add(model);
  nn::Batches batches(data.train.labels.size(), BATCH_SIZE, s.seed);

  // With --checkpoint, this loads the run if its file exists, and `after_step` keeps that file up to date.
  nn::Run run(model, optimizer, &batches);
  nn::Autosave autosave(run, s.checkpoint);
  if (s.gives_seed) require_same_seed(batches, s.seed);
  std::vector<double> &losses = run.history["loss"], &percents = run.history["percent right"];
  if (optimizer.get_epoch() > 0) std::printf("continuing after %u steps\n", optimizer.get_epoch());

  nn::ScalarLog log(s.log, optimizer.get_epoch());
  nn::ProgressLine progress(std::uint64_t{s.epochs} * batches.per_epoch(), batches.position());

  // Nothing is read from the device until an epoch ends, so the loop never waits for it.
  nn::Meter mean_loss;
  for (auto start = Clock::now(); losses.size() < s.epochs;) {
    const std::vector<unsigned> ids = batches.next();
    const Node loss = mean_loss_at(model, data.train, ids);
    mean_loss.add(loss, ids.size());
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    graph.clear();

    progress.update(batches.position());
    const bool ends_epoch = batches.position() % batches.per_epoch() == 0;
    if (ends_epoch) {
      losses.push_back(mean_loss.mean());
      const std::chrono::duration<double> time = Clock::now() - start;
      percents.push_back(percent_right(model, data.test));
      log.add("loss", optimizer.get_epoch(), losses.back());
      log.add("percent right", optimizer.get_epoch(), percents.back());
      progress.clear();
      std::printf("epoch %2zu: loss %.4f, %.2f%% right on the test images, %.2f s\n", losses.size(), losses.back(),
                  percents.back(), time.count());
      if (!s.save.empty()) model.save(s.save, /*with_stats=*/false);
      mean_loss.reset();
      start = Clock::now();
    }
    if (const int signal = autosave.after_step(/*save_now=*/ends_epoch)) {
      progress.clear();
      std::printf("stopped after %u steps; the same command continues from there\n", optimizer.get_epoch());
      return 128 + signal;
    }
  }

  Report report;
  const double percent = percent_right(model, data.test, &report);
  if (!s.save.empty()) model.save(s.save, /*with_stats=*/false);
  std::printf("test accuracy: %.2f%%\n", percent);
  if (!s.report.empty()) report.write(s.report, data.test, losses, percents);
} catch (const std::exception &error) {
  return report_failure("mnist", error);
}
