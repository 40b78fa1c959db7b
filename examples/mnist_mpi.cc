// mnist.cc on several GPUs or machines: mpirun -n 2 mnist_mpi. The lines that mention `world` are what that takes.
#include <primitiv/distributed/world.h>

#include <chrono>

#include "common/resuming.h"
#include "common/terminal.h"
#include "mnist_model.h"
#include "mnist_options.h"

using Clock = std::chrono::steady_clock;

int main(int argc, char **argv) try {
  const Settings s = read_settings(argc, argv, "Trains a classifier on MNIST, in the processes that mpirun starts.");
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  mpi::World world;
  const bool leads = world.rank() == 0;

  const DataSet source = find_data(s);
  if (leads) std::printf("data set: %s in %s\n", source.name.c_str(), printable(source.folder).c_str());
  const io::MnistData data = io::read_mnist(source.folder);
  const auto device = world.make_device(s.device);
  device->set_seed(s.seed);
  device->set_deterministic(s.deterministic);
  device->set_precision(s.precision);
  Device::set_default(*device);
  if (leads) std::printf("device: %s, on rank 0 of %u\n", device->description().c_str(), world.size());
  Graph graph;
  Graph::set_default(graph);

  Classifier model(image_shape(data.train), s.model == "cnn");
  if (leads && !s.load.empty()) model.load(s.load, /*with_stats=*/false);
  world.broadcast(model);
  optimizers::Adam optimizer(0.001f);
  optimizer.add(model);
  nn::Batches batches(data.train.labels.size(), BATCH_SIZE, s.seed);

  nn::Run run(model, optimizer, &batches, &world);
  nn::Autosave autosave(run, s.checkpoint);
  if (s.gives_seed) require_same_seed(batches, s.seed);
  std::vector<double> &losses = run.history["loss"], &percents = run.history["percent right"];
  if (leads && optimizer.get_epoch() > 0) std::printf("continuing after %u steps\n", optimizer.get_epoch());
  nn::ScalarLog log(leads ? s.log : "", optimizer.get_epoch());
  nn::ProgressLine progress(std::uint64_t{s.epochs} * batches.per_epoch(), batches.position(),
                            {.stream = leads ? stderr : nullptr});

  nn::Meter mean_loss;
  for (auto start = Clock::now(); losses.size() < s.epochs;) {
    const std::vector<unsigned> ids = world.share(batches.next());
    optimizer.reset_gradients();
    if (!ids.empty()) {
      const Node loss = mean_loss_at(model, data.train, ids);
      mean_loss.add(loss, ids.size());
      loss.backward();
      graph.clear();
    }
    world.average_gradients(model, ids.size());
    optimizer.update();

    progress.update(batches.position());
    const bool ends_epoch = batches.position() % batches.per_epoch() == 0;
    if (ends_epoch) {
      losses.push_back(world.mean(mean_loss));
      const std::chrono::duration<double> time = Clock::now() - start;
      if (leads) {
        percents.push_back(percent_right(model, data.test));
        log.add("loss", optimizer.get_epoch(), losses.back());
        log.add("percent right", optimizer.get_epoch(), percents.back());
        progress.clear();
        std::printf("epoch %2zu: loss %.4f, %.2f%% right on the test images, %.2f s\n", losses.size(), losses.back(),
                    percents.back(), time.count());
        if (!s.save.empty()) model.save(s.save, /*with_stats=*/false);
      }
      mean_loss.reset();
      start = Clock::now();
    }
    if (const int signal = autosave.after_step(/*save_now=*/ends_epoch)) {
      progress.clear();
      if (leads) std::printf("stopped after %u steps; the same command continues from there\n", optimizer.get_epoch());
      return 128 + signal;
    }
  }

  if (!leads) return 0;
  Report report;
  const double percent = percent_right(model, data.test, &report);
  if (!s.save.empty()) model.save(s.save, /*with_stats=*/false);
  std::printf("test accuracy: %.2f%%\n", percent);
  if (!s.report.empty()) report.write(s.report, data.test, losses, percents);
} catch (const std::exception &error) {
  return report_failure("mnist_mpi", error);
}
