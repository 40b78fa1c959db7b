// Trains a classifier of small grey images: a multilayer perceptron or a convolutional network.
#include <primitiv/primitiv.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <chrono>

#include "mnist_report.h"

using namespace primitiv;
namespace F = primitiv::functions;
namespace I = primitiv::initializers;

constexpr unsigned BATCH_SIZE = 200, CLASSES = 10;

// Both networks are written for one image, and for any `Var`: Node to train, Tensor to predict without gradients.
class Classifier : public Model {
 public:
  Classifier(const Shape &image, bool convolutional) : convolutional_(convolutional) {
    unsigned features = image.volume(), hidden = 800;
    if (convolutional) {
      make(kernels1_, "kernels1", {5, 5, 1, 8}, I::XavierUniformConv2D());
      make(kernels2_, "kernels2", {5, 5, 8, 16}, I::XavierUniformConv2D());
      features = (image[0] / 4) * (image[1] / 4) * 16;
      hidden = 256;
    }
    const std::string prefix = convolutional ? "cnn_" : "mlp_";
    make(w1_, prefix + "w1", {hidden, features}, I::XavierUniform());
    make(b1_, prefix + "b1", {hidden}, I::Constant(0));
    make(w2_, prefix + "w2", {CLASSES, hidden}, I::XavierUniform());
    make(b2_, prefix + "b2", {CLASSES}, I::Constant(0));
  }

  template <typename Var>
  Var scores(Var x) {
    if (convolutional_) {
      for (Parameter *kernels : {&kernels1_, &kernels2_}) {
        x = F::relu(F::conv2d(x, F::parameter<Var>(*kernels), 2, 2, 1, 1, 1, 1));
        x = F::max_pool2d(x, 2, 2, 0, 0, 2, 2);
      }
      x = F::dropout(x, 0.5f, training());
    }
    x = F::relu(F::matmul(F::parameter<Var>(w1_), F::flatten(x)) + F::parameter<Var>(b1_));
    return F::matmul(F::parameter<Var>(w2_), F::dropout(x, 0.5f, training())) + F::parameter<Var>(b2_);
  }

 private:
  void make(Parameter &parameter, const std::string &name, const Shape &shape, const Initializer &initializer) {
    parameter.init(shape, initializer);
    add(name, parameter);
  }

  bool convolutional_;
  Parameter kernels1_, kernels2_, w1_, b1_, w2_, b2_;
};

// Dim 0 varies fastest, so it runs along a row of the image.
Shape image_shape(const io::LabelledImages &data) {
  return {static_cast<unsigned>(data.images.shape[2]), static_cast<unsigned>(data.images.shape[1])};
}

template <typename Var>
Var images_at(const io::LabelledImages &data, const std::vector<unsigned> &ids) {
  return F::input<Var>(image_shape(data).resize_batch(ids.size()), data.images.to_floats(ids)) / 255;
}

// Returns the mean loss. Nothing is read from the device until the end, so the loop never waits for it.
double train_epoch(Classifier &model, Optimizer &optimizer, const io::LabelledImages &data, nn::Batches &batches) {
  const bool show_progress = isatty(STDOUT_FILENO) != 0;
  Graph graph;
  Graph::set_default(graph);
  nn::Meter mean_loss;
  model.set_training(true);
  for (unsigned step = 0; step < batches.per_epoch(); ++step) {
    const std::vector<unsigned> ids = batches.next();
    graph.clear();
    const Node scores = model.scores(images_at<Node>(data, ids));
    const Node loss = F::batch::mean(F::softmax_cross_entropy(scores, nn::labels_at(data.labels, ids), 0));
    mean_loss.add(loss, ids.size());
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    if (show_progress && step % 10 == 0) std::printf("batch %u of %u\r", step + 1, batches.per_epoch());
  }
  graph.clear();
  return mean_loss.mean();
}

double percent_right(Classifier &model, const io::LabelledImages &data, Report *report = nullptr) {
  nn::Batches batches(data.labels.size(), BATCH_SIZE);
  unsigned right = 0;
  model.set_training(false);
  for (unsigned step = 0; step < batches.per_epoch(); ++step) {
    const std::vector<unsigned> ids = batches.next();
    const Tensor scores = model.scores(images_at<Tensor>(data, ids));
    const std::vector<unsigned> guesses = scores.argmax(0);
    for (std::size_t i = 0; i < ids.size(); ++i) right += guesses[i] == data.labels[ids[i]] ? 1 : 0;
    if (report != nullptr) report->add_test_batch(scores);
  }
  return 100.0 * right / data.labels.size();
}

// The name and folder of the digits, if `./run mnist --download` has fetched them, and otherwise of Debian's package.
std::pair<std::string, std::string> default_data() {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  const std::string digits = (cache && *cache ? cache : std::string(home ? home : "") + "/.cache") + "/primitiv/mnist";
  if (access(digits.c_str(), R_OK) == 0) return {"MNIST", digits};
  return {"Fashion-MNIST (the MNIST digits are not in the cache)", "/usr/share/datasets/fashion-mnist"};
}

int main(int argc, char **argv) try {
  auto [data_name, folder] = default_data();
  std::string spec = "auto", kind = "mlp", load, save, page;
  unsigned epochs = 10, seed = 1;
  CLI::App app("Trains a classifier on MNIST, or on a data set in the same format.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", folder, "The folder of the four IDX files")->type_name("DIR");
  app.add_option("--device", spec, "auto, naive, eigen, opencl, opencl:P:D or clblast")->type_name("SPEC");
  app.add_option("--model", kind, "The network")->check(CLI::IsMember({"mlp", "cnn"}));
  app.add_option("--epochs", epochs, "Passes over the training images; 0 only tests");
  app.add_option("--seed", seed, "For the first weights, the dropout and the order of the images");
  app.add_option("--load", load, "Start from the weights in this file")->type_name("FILE");
  app.add_option("--save", save, "Write the weights to this file, after each epoch")->type_name("FILE");
  app.add_option("--report", page, "Write curves and mistakes to this page")->type_name("FILE.html");
  CLI11_PARSE(app, argc, argv);
  std::setvbuf(stdout, nullptr, _IONBF, 0);

  std::printf("data set: %s in %s\n", app.count("--data") > 0 ? "the files" : data_name.c_str(), folder.c_str());
  const io::MnistData data = io::read_mnist(folder);
  const auto device = make_device(spec);
  device->set_seed(seed);
  Device::set_default(*device);
  std::printf("device: %s\n", device->description().c_str());

  Classifier model(image_shape(data.train), kind == "cnn");
  if (!load.empty()) model.load(load, /*with_stats=*/false);
  optimizers::Adam optimizer(0.001f);
  optimizer.add(model);
  nn::Batches batches(data.train.labels.size(), BATCH_SIZE, seed);

  Report report;
  for (unsigned epoch = 1; epoch <= epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    const double loss = train_epoch(model, optimizer, data.train, batches);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const double right = percent_right(model, data.test);
    std::printf("epoch %2u: loss %.4f, %.2f%% right on the test images, %.2f s\n", epoch, loss, right, time.count());
    report.add_epoch(loss, right);
    if (!save.empty()) model.save(save, /*with_stats=*/false);
  }
  if (!save.empty() && epochs == 0) model.save(save, /*with_stats=*/false);
  std::printf("test accuracy: %.2f%%\n", percent_right(model, data.test, &report));
  if (!page.empty()) report.write(page, data.test);
} catch (const Error &error) {
  std::fprintf(stderr, "mnist: %s\n", error.what());
  return 1;
}
