// The loss is recorded once, and the recording is replayed in double with one element nudged. If the host read a value
// on the way, the recording is not the whole function, which is then rerun in float along random directions.
#include "primitiv/train/gradient_check.h"

#include <fmt/ranges.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <random>

#include "primitiv/functions/functions.h"
#include "primitiv/model/state_snapshot.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/promotion.h"
#include "primitiv/train/tape_replay.h"

namespace primitiv {
namespace {

using detail::TapeReplay;
using detail::TensorInternals;
using plan::u32;
using Numbers = std::vector<double>;

/// A comparison gives no verdict if rounding and kinks leave more than this share of the gradient uncertain.
constexpr double MOST_UNCERTAINTY = 0.03;
/// Where all gradients are 0, the loss counts as flat only if a slope this large would have shown.
constexpr double FAINTEST_SLOPE = 1e-3;

template <typename T>
double largest(const std::vector<T> &values) {
  double most = 0;
  for (const T value : values) most = std::isfinite(value) ? std::max<double>(most, std::abs(value)) : most;
  return most;
}

template <typename T>
double total_change(const std::vector<T> &from, const std::vector<T> &to) {
  const auto change = [](double a, double b) { return a == b ? 0 : b - a; };
  return std::inner_product(from.begin(), from.end(), to.begin(), 0.0, std::plus(), change);
}

/// Where two gradients differ most, and by how much. A NaN on one side alone counts as an infinite difference.
std::pair<u32, double> largest_difference(const std::vector<float> &a, const std::vector<float> &b) {
  std::pair<u32, double> found{0, 0};
  for (u32 i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const double difference = std::isnan(a[i] - b[i]) ? HUGE_VAL : std::abs(double{a[i]} - b[i]);
    if (difference > found.second) found = {i, difference};
  }
  return found;
}

class Checker {
 public:
  Checker(const std::function<Node()> &loss, const std::vector<Parameter *> &params,
          const GradientCheckOptions &options)
      : loss_(loss), options_(options) {
    for (std::size_t i = 0; i < params.size(); ++i) {
      PRIMITIV_REQUIRE(params[i] != nullptr && params[i]->valid(), "check_gradients: parameter {} is null or invalid",
                       i);
      if (params[i]->frozen() || std::find(params.data(), &params[i], params[i]) != &params[i]) continue;
      subjects_.push_back({params[i], i});
    }
    PRIMITIV_REQUIRE(!subjects_.empty(), "check_gradients: there must be a parameter that is not frozen");
    PRIMITIV_REQUIRE(options.tolerance > 0 && options.samples > 0,
                     "check_gradients: tolerance and samples must be positive, got {} and {}", options.tolerance,
                     options.samples);
  }

  GradientReport run() {
    Graph graph;
    const Graph::Scope scope(graph);
    for (Subject &subject : subjects_) {
      Parameter &parameter = *subject.parameter;
      subject.numbers = parameter.value().to_vector();
      subject.value = ops::resident(parameter.device().new_tensor_by_vector(parameter.shape(), subject.numbers));
      parameter.value() = subject.value;
      parameter.reset_gradient();
      TensorInternals::runtime(parameter.device())->flush();
    }
    Device &device = subjects_[0].parameter->device();
    detail::Runtime &runtime = *TensorInternals::runtime(device);
    const std::uint64_t before = runtime.counts().interruptions;
    const unsigned bypasses = detail::context.bypasses;
    const Node node = loss_();
    const Tensor y = ops::dense(ops::map(ops::Op::COPY, node.graph().forward(node)));
    const auto is_here = [&](const Subject &subject) { return &subject.parameter->device() == &device; };
    report_.in_double =
        runtime.counts().interruptions == before && &y.device() == &device && std::ranges::all_of(subjects_, is_here);
    plan::Tape forward = runtime.snapshot();

    node.backward();
    std::vector<Tensor> gradients;
    gradients.reserve(subjects_.size());
    for (const Subject &subject : subjects_)
      gradients.push_back(ops::dense(ops::map(ops::Op::COPY, subject.parameter->gradient())));
    if (report_.in_double && runtime.counts().interruptions == before) measure_rounding(runtime, gradients);
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      subjects_[i].gradient = gradients[i].to_vector();
      largest_gradient_ = std::max(largest_gradient_, largest(subjects_[i].gradient));
    }

    std::optional<TapeReplay<double>> replay;
    Numbers base;
    if (report_.in_double) {
      replay.emplace(runtime, std::move(forward), std::span(&y, 1)).run();
      base = replay->result(y);
    }
    for (const Subject &subject : subjects_) {
      const bool is_checked = replay ? check_elements(subject, *replay, y, base) : check_directions(subject);
      if (is_checked) continue;
      if (report_.unchecked.empty()) unchecked_shape_ = subject.value.shape();
      report_.unchecked.push_back(subject.position);
    }
    if (report_.error <= 1 && detail::context.bypasses != bypasses) check_training_gradients();
    if (report_.error <= 1 && !report_.unchecked.empty()) {
      report_.parameter = report_.unchecked[0];
      report_.shape = unchecked_shape_;
    }
    return report_;
  }

 private:
  struct Subject {
    Parameter *parameter;
    std::size_t position;
    Tensor value = {};
    std::vector<float> numbers = {}, gradient = {};
    double rounding = 0;    ///< How far float32 alone moves its gradient.
    bool vanishes = false;  ///< Whether its gradient is 0 but for that.
  };

  /// Slopes to the left and the right of a point.
  struct Slopes {
    double left, right;
    double central() const { return (left + right) / 2; }
    bool enclose(double x, double slack) const { return std::abs(x - central()) <= std::abs(right - left) / 2 + slack; }
  };

  void measure_rounding(detail::Runtime &runtime, const std::vector<Tensor> &gradients) {
    TapeReplay<float> single(runtime, runtime.snapshot(), gradients);
    TapeReplay<double> exact(runtime, runtime.snapshot(), gradients);
    single.run();
    exact.run();
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      Numbers differences = exact.result(gradients[i]);
      subjects_[i].vanishes = largest(differences) <= 1e-3 * largest(single.result(gradients[i]));
      for (std::size_t j = 0; j < differences.size(); ++j) differences[j] -= single.result(gradients[i])[j];
      subjects_[i].rounding = largest(differences);
    }
  }

  void compare(const Subject &subject, u32 element, double analytic, double numeric, double allowed) {
    double error = analytic == numeric ? 0 : std::abs(analytic - numeric) / allowed;
    if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
    if (report_.checked++ > 0 && error <= report_.error) return;
    report_.parameter = subject.position;
    report_.shape = subject.value.shape();
    report_.element = element;
    report_.analytic = analytic;
    report_.numeric = numeric;
    report_.error = error;
  }

  /// All elements, or both ends, the largest gradients and a random rest.
  std::set<u32> choose_elements(const Subject &subject) {
    const auto size = static_cast<u32>(subject.numbers.size()), count = std::min(size, options_.samples);
    std::vector<u32> order(size);
    std::iota(order.begin(), order.end(), 0);
    const auto weight = [&](u32 i) {
      return std::isnan(subject.gradient[i]) ? HUGE_VALF : std::abs(subject.gradient[i]);
    };
    std::ranges::nth_element(order, order.begin() + count / 4, std::greater(), weight);
    std::set<u32> chosen(order.begin(), order.begin() + count / 4);
    if (count > 2) chosen.insert({0, size - 1});
    while (chosen.size() < count) chosen.insert(static_cast<u32>(random_() % size));
    return chosen;
  }

  /// These return whether they reached a verdict.
  bool check_elements(const Subject &subject, TapeReplay<double> &replay, const Tensor &y, const Numbers &base) {
    Numbers &numbers = replay.numbers_of(subject.value);
    numbers.resize(subject.numbers.size());  // In case the loss does not use it.
    const double loss_size = largest(base) * std::sqrt(base.size());
    std::map<u32, Slopes> slopes;
    double steepest = 0;
    const auto step_at = [&](u32 i) { return 1e-6 * std::max<double>(std::abs(subject.numbers[i]), 1e-2); };
    for (const u32 i : choose_elements(subject)) {
      if (!std::isfinite(subject.numbers[i])) continue;
      const auto slope = [&](double step) {
        const double original = std::exchange(numbers[i], numbers[i] + step);
        replay.run();
        numbers[i] = original;
        return total_change(base, replay.result(y)) / step;
      };
      slopes[i] = {slope(-step_at(i)), slope(step_at(i))};
      steepest = std::max(steepest, std::abs(slopes[i].central()));
    }
    // Where the true gradient vanishes, as a bias's does before a normalisation, the computed one is all rounding.
    const double scale = std::max(largest_gradient_, loss_size);
    const double floor = steepest < 1e-7 * scale ? 1e-6 * scale : 1e-5 * largest(subject.gradient);
    const double size = std::max(steepest, largest(subject.gradient));
    std::size_t precise = 0;
    for (const auto &[i, at] : slopes) {
      const double analytic = subject.gradient[i], noise = 1e-15 * loss_size / step_at(i);
      const double uncertainty = floor + 8 * subject.rounding + noise;
      const double allowed = options_.tolerance * std::abs(at.central()) + uncertainty;
      if (std::isfinite(analytic) && std::abs(at.right - at.left) > allowed) {
        if (!at.enclose(analytic, allowed)) {
          ++report_.kinks;
          continue;
        }
        ++report_.checked;
      } else {
        compare(subject, i, analytic, at.central(), allowed);
      }
      const bool is_flat = (subject.vanishes || largest(subject.gradient) == 0) &&
                           steepest <= 10 * noise + 1e-6 * largest_gradient_ &&
                           noise <= std::max(MOST_UNCERTAINTY * largest_gradient_, FAINTEST_SLOPE);
      precise += uncertainty <= std::max(MOST_UNCERTAINTY, options_.tolerance) * size || is_flat;
    }
    return 2 * precise > slopes.size();
  }

  /// The loss in float, with one parameter at other numbers.
  std::vector<float> rerun(const Subject &subject, const std::vector<float> &numbers) {
    snapshot_.restore();
    subject.parameter->value().reset_by_vector(numbers);
    Graph graph;
    const Graph::Scope scope(graph);
    return loss_().to_vector();
  }

  /// Each subject's gradient with the parameters' own types and with rounding, and perhaps with the fast paths too.
  std::vector<std::vector<float>> rounded_gradients(bool uses_fast_paths) {
    snapshot_.restore();
    snapshot_.repeats_stopped_values = false;
    const detail::ScopedSetting rounding(detail::context.rounds_to_16_bits, true);
    const detail::ScopedSetting fast_paths(detail::context.uses_fast_paths, uses_fast_paths);
    Graph graph;
    const Graph::Scope scope(graph);
    for (const Subject &subject : subjects_) subject.parameter->reset_gradient();
    loss_().backward();
    graph.clear();
    std::vector<std::vector<float>> gradients;
    gradients.reserve(subjects_.size());
    for (const Subject &subject : subjects_) gradients.push_back(subject.parameter->gradient().to_vector());
    return gradients;
  }

  /// The gradients that have been checked so far are a reference. Training computes them with fused kernels, automatic
  /// batches and rounding, and must come out as near to the reference as rounding alone allows.
  void check_training_gradients() {
    const std::vector<std::vector<float>> in_training = rounded_gradients(true);
    std::vector<std::vector<float>> rounded_alone;
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      const Subject &subject = subjects_[i];
      const auto [element, difference] = largest_difference(in_training[i], subject.gradient);
      double allowed = options_.tolerance * largest(subject.gradient) + 1e-5 * largest_gradient_ + 8 * subject.rounding;
      if (difference <= allowed) continue;

      if (rounded_alone.empty()) rounded_alone = rounded_gradients(false);
      const double noise = largest_difference(rounded_alone[i], subject.gradient).second;
      // A few elements may round well by luck, so some units in the last place of bfloat16 come on top.
      if (noise > 0) allowed += 4 * noise + largest(subject.gradient) / 32 + largest_gradient_ / 256;
      if (difference <= allowed) continue;
      compare(subject, element, in_training[i][element], subject.gradient[element], allowed);
      report_.in_training = true;
    }
  }

  /// The slope of the loss along a direction, over one length of step.
  struct Measurement {
    double step, analytic;
    Slopes slopes;
    double uncertainty = std::numeric_limits<double>::infinity();  ///< How far the central slope may be from the truth.

    double residual() const { return slopes.central() - analytic; }
  };

  Measurement measure(const Subject &subject, const std::vector<float> &base, const Numbers &direction, double step) {
    double analytic = 0;
    const auto slope = [&](double signed_step) {
      std::vector<float> moved = subject.numbers;
      for (std::size_t i = 0; i < moved.size(); ++i) {
        moved[i] += static_cast<float>(signed_step * direction[i]);
        // By the move that a float could make.
        if (std::isfinite(moved[i]))
          analytic += subject.gradient[i] * (double{moved[i]} - subject.numbers[i]) / (2 * signed_step);
      }
      return total_change(base, rerun(subject, moved)) / signed_step;
    };
    const Slopes slopes{slope(-step), slope(step)};
    return {step, analytic, slopes};
  }

  /// Halves the step until a measurement agrees with the gradient, or until rounding errors dominate. The uncertainty
  /// of a step is how far its two one-sided slopes differ from each other, and its result from those of its neighbours.
  std::vector<Measurement> measure_at_shorter_steps(const Subject &subject, const std::vector<float> &base,
                                                    const Numbers &direction, double tolerated,
                                                    double most_uncertainty) {
    constexpr int STEPS = 17;
    double rounding = 1e-7 * largest(base) * std::sqrt(base.size()),
           least_uncertainty = std::numeric_limits<double>::infinity();
    std::vector<Measurement> measurements;
    for (int i = 0; i < STEPS; ++i) {
      const Measurement next = measurements.emplace_back(measure(subject, base, direction, std::ldexp(0.125, -i)));
      if (i < 2) continue;
      Measurement &middle = measurements[i - 1];
      // A loss that stops moving is rounded more coarsely than its size tells, as after a cancellation.
      if (next.slopes.left == 0 && next.slopes.right == 0) {
        rounding =
            std::max(rounding, middle.step * std::max(std::abs(middle.slopes.left), std::abs(middle.slopes.right)));
      }
      const double uncertainty = std::abs(middle.residual() - measurements[i - 2].residual()) +
                                 std::abs(middle.residual() - next.residual()) +
                                 std::abs(middle.slopes.right - middle.slopes.left) / 2 + rounding / middle.step;
      if (std::isnan(uncertainty)) continue;
      middle.uncertainty = uncertainty;
      least_uncertainty = std::min(least_uncertainty, uncertainty);
      if (std::max(uncertainty, std::abs(middle.residual())) <= tolerated ||
          rounding / next.step > std::max(least_uncertainty, most_uncertainty))
        break;
    }
    return measurements;
  }

  /// The step with the least uncertainty counts, however well it agrees with `backward`. But kinks close by can shift
  /// several steps alike, so a shorter step counts instead if it is precise enough and its residual is at most a third
  /// as large.
  static Measurement best_measurement(const std::vector<Measurement> &measurements, double tolerated,
                                      double most_uncertainty) {
    const auto most_certain = std::ranges::min_element(measurements, {}, &Measurement::uncertainty);
    if (std::abs(most_certain->residual()) <= tolerated + most_certain->uncertainty) return *most_certain;
    const auto better = std::find_if(most_certain, measurements.end(), [&](const Measurement &shorter) {
      return shorter.uncertainty <= most_uncertainty &&
             std::abs(shorter.residual()) <=
                 std::min(tolerated + shorter.uncertainty, std::abs(most_certain->residual()) / 3);
    });
    return better != measurements.end() ? *better : *most_certain;
  }

  /// Directions follow the gradient's signs until one of them agrees, so that an error of scale cannot cancel, and are
  /// random after that. An uncertainty is only an estimate, so the check fails only if two directions miss by far more.
  bool check_directions(const Subject &subject) {
    constexpr u32 WANTED = 4, TRIES = 16;
    const std::vector<float> base = rerun(subject, subject.numbers);
    if (!std::ranges::all_of(subject.gradient, [](float g) { return std::isfinite(g); })) {
      compare(subject, 0, std::numeric_limits<double>::quiet_NaN(), 0, 1);
      return true;
    }
    // A gradient may vanish, as that of a bias before a normalisation does. The other parameters then set the scale.
    const bool vanishes = largest(subject.gradient) <= 1e-6 * largest_gradient_;
    Numbers direction(subject.numbers.size());
    u32 agreements = 0, misses = 0;
    for (u32 d = 0; d < TRIES && agreements < WANTED; ++d) {
      double analytic = 0, squares = 0;
      for (std::size_t i = 0; i < direction.size(); ++i) {
        const bool is_negative = agreements == 0 ? subject.gradient[i] < 0 : random_() % 2 == 0;
        direction[i] = (is_negative ? -1 : 1) * (0.5 + static_cast<double>(random_() % 512) / 1024);
        analytic += direction[i] * subject.gradient[i];
        squares += std::pow(direction[i] * subject.gradient[i], 2);
      }
      const double size = vanishes ? largest_gradient_ : std::max(std::abs(analytic), std::sqrt(squares));
      const double tolerated = options_.tolerance * size,
                   most_uncertainty = std::max(MOST_UNCERTAINTY * size, tolerated);
      const Measurement found = best_measurement(
          measure_at_shorter_steps(subject, base, direction, tolerated, most_uncertainty), tolerated, most_uncertainty);
      const bool is_flat =
          size == 0 && found.slopes.left == 0 && found.slopes.right == 0 && found.uncertainty <= FAINTEST_SLOPE;
      const bool is_precise = found.uncertainty <= most_uncertainty || is_flat;
      const double residual = std::abs(found.residual()), allowed = tolerated + 2 * found.uncertainty;
      const bool agrees = is_precise && residual <= allowed,
                 fails = residual > tolerated + 6 * found.uncertainty && ++misses == 2;
      if (agrees || fails) compare(subject, d, found.analytic, found.slopes.central(), allowed);
      if (fails) return true;
      agreements += agrees;
      report_.kinks += !agrees;
    }
    return agreements == WANTED;
  }

  const std::function<Node()> &loss_;
  const GradientCheckOptions &options_;
  detail::StateSnapshot snapshot_;
  // The reference computes in float32 with plain instructions, which a replay in double can follow.
  const detail::ScopedSetting<bool> rounding_{detail::context.rounds_to_16_bits, false};
  const detail::ScopedSetting<bool> fast_paths_{detail::context.uses_fast_paths, false};
  std::vector<Subject> subjects_;
  std::mt19937 random_;
  double largest_gradient_ = 0;
  Shape unchecked_shape_;
  GradientReport report_;
};

/// The gradients in a fixed random direction.
Node projected_gradients(const Node &loss, const std::vector<Parameter *> &params) {
  std::vector<Node> xs, terms;
  for (Parameter *parameter : params) xs.push_back(functions::parameter_node(*parameter, &loss.graph()));
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (const Node &gradient : functions::grad(loss, xs)) {
    std::vector<float> direction(gradient.shape().size());
    for (float &x : direction) x = static_cast<float>(random() % 2048) / 1024 - 1;
    const Node weights = functions::input_node(gradient.shape(), direction, &gradient.device(), &loss.graph());
    terms.push_back(functions::copy(functions::sum(functions::flatten(gradient * weights), 0), loss.device()));
  }
  // Where the loss is linear, this still leads to the parameters.
  return functions::sum(terms) + functions::batch::sum(functions::sum(functions::flatten(loss), 0));
}

}  // namespace

GradientReport check_gradients(const std::function<Node()> &loss, const std::vector<Parameter *> &params,
                               const GradientCheckOptions &options) {
  PRIMITIV_REQUIRE(loss != nullptr, "check_gradients: the loss function is empty");
  GradientReport report = Checker(loss, params, options).run();
  if (!options.second_order || !report.ok()) return report;
  const std::function<Node()> projection = [&] { return projected_gradients(loss(), params); };
  report = Checker(projection, params, options).run();
  report.second_order = true;
  return report;
}

GradientReport check_gradients(const std::function<Node()> &loss, Model &model, const GradientCheckOptions &options) {
  std::vector<Parameter *> params;
  std::vector<std::string> names;
  for (const auto &[path, parameter] : model.get_trainable_parameters()) {
    params.push_back(parameter);
    names.push_back(fmt::to_string(fmt::join(path, ".")));
    PRIMITIV_REQUIRE(parameter->valid(), "check_gradients: the parameter {} is invalid", names.back());
  }
  GradientReport report = check_gradients(loss, params, options);
  report.name = names[report.parameter];
  return report;
}

// A parameter has no batch, so it holds a sample in each column.
GradientReport check_gradients(const std::function<Node(const std::vector<Node> &)> &loss,
                               const std::vector<Tensor> &inputs, const GradientCheckOptions &options) {
  PRIMITIV_REQUIRE(loss != nullptr && !inputs.empty(), "check_gradients: needs a loss function and at least one input");
  std::vector<Parameter> holders;
  for (const Tensor &x : inputs) {
    detail::require_numbers("check_gradients", ops::type_of(x));
    holders.emplace_back(Shape({x.shape().volume(), x.shape().batch()}), x.to_vector(), x.device());
  }
  std::vector<Parameter *> params(holders.size());
  std::ranges::transform(holders, params.begin(), [](Parameter &holder) { return &holder; });
  const auto of_holders = [&] {
    std::vector<Node> xs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Node samples = functions::batch::from_dim(functions::parameter<Node>(holders[i]), 1);
      xs.push_back(functions::reshape(samples, inputs[i].shape()));
    }
    return loss(xs);
  };
  GradientReport report = check_gradients(of_holders, params, options);
  report.name = fmt::format("input {}", report.parameter);
  report.shape = inputs[report.parameter].shape();
  return report;
}

}  // namespace primitiv
