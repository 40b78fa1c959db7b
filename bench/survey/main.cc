// primitiv-survey: times single functions, and prints a line of JSON for each timing. bench/survey.py runs it.
#include <CLI/CLI.hpp>
#include <regex>

#include "bench/report.h"
#include "bench/survey/cases.h"
#include "bench/timing.h"

namespace bench::survey {
namespace {

using namespace primitiv;
namespace F = functions;

constexpr const char *SCALES[] = {"small", "large", "awkward"};
constexpr const char *CONTENTS[] = {"values", "positive values", "mask", "ids"};

/// Passes its argument on, and gives it a chosen gradient at no cost.
class WithGradient final : public Operator {
 public:
  explicit WithGradient(Tensor gradient) : gradient_(std::move(gradient)) {}

  void forward(const std::vector<const Tensor *> &args, const std::vector<Tensor *> &rets) const override {
    *rets[0] = *args[0];
  }
  void backward(const std::vector<const Tensor *> & /*args_v*/, const std::vector<const Tensor *> & /*rets_v*/,
                const std::vector<const Tensor *> & /*rets_g*/, const std::vector<Tensor *> &args_g) const override {
    *args_g[0] = gradient_;
  }

 private:
  Tensor gradient_;
};

Tensor random_values(const Argument &argument, ElementType type) {
  Ids dims = argument.dims;
  if (argument.is_channels_last) dims = {dims[2], dims[0], dims[1]};
  const Shape shape(dims, std::max(argument.batch, 1U));
  if (argument.content == Argument::MASK) return F::cast(F::random::bernoulli<Tensor>(shape, 0.5f), ElementType::U8);
  if (argument.content == Argument::IDS) {
    const Tensor places = F::random::uniform<Tensor>(shape, 0, static_cast<float>(argument.bound - 1));
    return F::input_ids<Tensor>(shape, F::cast(places, ElementType::U32).to_ids());
  }
  const Tensor values =
      F::cast(F::random::uniform<Tensor>(shape, argument.content == Argument::VALUES ? -2 : 0.1f, 2), type);
  return argument.is_channels_last ? F::permute_dims(values, {1, 2, 0}) : values;
}

/// One case at one scale, with its arguments on the default device.
class Trial {
 public:
  Trial(const Case &tried, Scale scale, ElementType type) : case_(tried), arguments_(tried.arguments(scale)) {
    for (const Argument &argument : arguments_) {
      values_.push_back(random_values(argument, type));
      if (argument.content == Argument::IDS) ids_ = values_.back().to_ids();
    }
    Device::get_default().wait();
  }

  /// The result, and then its arguments' gradients if it is given one of its own. All are computed into memory.
  std::vector<Tensor> run(const Tensor &gradient = {}) const {
    Graph &graph = Graph::get_default();
    std::array<Node, 3> nodes;
    std::vector<Node> differentiated;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      nodes[i] = F::input<Node>(values_[i]);
      if (arguments_[i].content < Argument::MASK) differentiated.push_back(nodes[i]);
    }
    const Node y = case_.apply({nodes[0], nodes[1], nodes[2], ids_});
    std::vector<Tensor> results;
    if (gradient.valid()) {
      const Node seeded = graph.add_operator(std::make_unique<WithGradient>(gradient), {y})[0];
      for (const Node &gx : F::grad(seeded, differentiated)) results.push_back(gx.value());
    }
    results.insert(results.begin(), y.value());
    graph.clear();
    return results;
  }

  Row describe_arguments() const {
    Row all = Row::array();
    for (const auto &[dims, batch, content, bound, is_channels_last] : arguments_) {
      Ids shape(dims.rbegin(), dims.rend());
      if (batch > 0) shape.insert(shape.begin(), batch);
      all.push_back(
          {{"shape", shape}, {"content", CONTENTS[content]}, {"bound", bound}, {"channels_last", is_channels_last}});
    }
    return all;
  }

 private:
  const Case &case_;
  Arguments arguments_;
  std::vector<Tensor> values_;
  Ids ids_;
};

struct Options {
  std::string device = "auto", precision = "fp32", pattern;
  u32 part = 0, parts = 1;
  double window = 0.003;
};

void time_case(const Case &timed, Scale scale, const Options &options) {
  Device &device = Device::get_default();
  const Trial trial(timed, scale, options.precision == "bf16" ? ElementType::BF16 : ElementType::F32);
  const auto time = [&](const char *pass, const Tensor &gradient, u32 size) {
    const auto step = [&] { trial.run(gradient); };
    const auto drain = [&] { device.wait(); };
    const double us = median_microseconds(step, drain, options.window, 3, 1);
    print({{"function", timed.name},
           {"scale", SCALES[scale.kind]},
           {"pass", pass},
           {"us", rounded(us)},
           {"device", device.description()},
           {"size", size},
           {"arguments", trial.describe_arguments()},
           {"peer", timed.peer}});
  };
  const Tensor result = trial.run()[0];
  time("forward", {}, result.shape().size());
  if (!timed.has_gradient) return;
  // This has the result's layout.
  const Tensor gradient = 0.5f * result + 0.25f;
  device.wait();
  time("both", gradient, result.shape().size());
}

void time_all(const Options &options) {
  const std::unique_ptr<Device> device = open(options.device, options.precision);
  const bool on_cpu = device->type() == DeviceType::EIGEN || device->type() == DeviceType::NAIVE;
  Graph graph;
  Graph::set_default(graph);
  const std::regex pattern(options.pattern);
  u32 number = 0;
  for (const Case &timed : cases()) {
    if (number++ % options.parts != options.part) continue;
    for (const Scale::Kind kind : {Scale::SMALL, Scale::LARGE, Scale::AWKWARD}) {
      if (std::regex_search(std::string(timed.name) + " " + SCALES[kind], pattern))
        time_case(timed, {kind, on_cpu}, options);
    }
  }
}

}  // namespace
}  // namespace bench::survey

int main(int argc, char **argv) try {
  bench::survey::Options options;
  CLI::App app("Times single functions, and prints a line of JSON for each timing.");
  app.add_option("pattern", options.pattern, "A regular expression to look for in names such as 'softmax/dim0 large'");
  app.add_option("--device", options.device, "A device spec")->capture_default_str();
  app.add_option("--precision", options.precision, "With bf16, the arguments are stored so")
      ->check(CLI::IsMember(PRECISIONS));
  app.add_option("--parts", options.parts, "Deal the cases into so many parts")->check(CLI::PositiveNumber);
  app.add_option("--part", options.part, "The part to time, from 0");
  app.add_option("--window", options.window, "The seconds in each of three timings")->check(CLI::Range(0.0, 10.0));
  CLI11_PARSE(app, argc, argv);
  bench::survey::time_all(options);
} catch (const std::exception &error) {
  std::cerr << "primitiv-survey: " << error.what() << '\n';
  return 1;
}
