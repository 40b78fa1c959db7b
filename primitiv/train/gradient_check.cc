// The loss is recorded once, and the recording is replayed in double with one element nudged. If the host read a value
// on the way, the recording is not the whole function, which is then rerun in float along random directions.
#include "primitiv/train/gradient_check.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <ostream>
#include <random>

#include "primitiv/core/access.h"
#include "primitiv/core/rehearsal.h"
#include "primitiv/devices/naive/interpreter.h"

namespace primitiv {
namespace {

using detail::Access;
using plan::u32;
using Numbers = std::vector<double>;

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

/// This thread's pending work on a device, to be run on the host in type T.
template <typename T>
class Replay {
 public:
  Replay(detail::Runtime &runtime, plan::Tape tape, std::span<const Tensor> results)
      : tape_(std::move(tape)), program_(keeping(results)), interpreter_(program_, tape_.arguments) {
    for (const auto &[value, id] : tape_.given) {
      std::vector<float> data(value->size);
      runtime.read(*value, 0, data);
      given_[value].assign(data.begin(), data.end());
    }
  }

  std::vector<T> &numbers_of(const Tensor &x) { return given_[Access::value(x).get()]; }
  void run() {
    interpreter_.run([&](u32 id) { return given_[tape_.entries[id].value.get()].data(); });
  }
  const std::vector<T> &result(const Tensor &x) const { return interpreter_.result(Access::value(x)->index); }

 private:
  plan::Program keeping(std::span<const Tensor> results) const {
    std::vector<u32> kept;
    for (const Tensor &x : results) kept.push_back(Access::value(x)->index);
    return tape_.program(kept);
  }

  plan::Tape tape_;
  plan::Program program_;
  devices::naive::Interpreter<T> interpreter_;
  std::map<const detail::Value *, std::vector<T>> given_;
};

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
      Access::runtime(parameter.device())->flush();
    }
    Device &device = subjects_[0].parameter->device();
    detail::Runtime &runtime = *Access::runtime(device);
    const std::uint64_t before = runtime.counts().interruptions;
    const Node node = loss_();
    const Tensor y = ops::map(ops::Op::COPY, node.graph().forward(node));
    const auto is_here = [&](const Subject &subject) { return &subject.parameter->device() == &device; };
    report_.in_double =
        runtime.counts().interruptions == before && &y.device() == &device && std::ranges::all_of(subjects_, is_here);
    plan::Tape forward = runtime.snapshot();

    node.backward();
    std::vector<Tensor> gradients;
    gradients.reserve(subjects_.size());
    for (const Subject &subject : subjects_)
      gradients.push_back(ops::map(ops::Op::COPY, subject.parameter->gradient()));
    if (report_.in_double && runtime.counts().interruptions == before) measure_rounding(runtime, gradients);
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      subjects_[i].gradient = gradients[i].to_vector();
      largest_gradient_ = std::max(largest_gradient_, largest(subjects_[i].gradient));
    }

    if (report_.in_double) {
      Replay<double> replay(runtime, std::move(forward), {&y, 1});
      replay.run();
      const Numbers base = replay.result(y);
      for (const Subject &subject : subjects_) check_elements(subject, replay, y, base);
    } else {
      for (const Subject &subject : subjects_) check_directions(subject);
    }
    return report_;
  }

 private:
  struct Subject {
    Parameter *parameter;
    std::size_t position;
    Tensor value = {};
    std::vector<float> numbers = {}, gradient = {};
    double rounding = 0;  ///< How far float32 alone moves its gradient.
  };

  /// Slopes to the left and the right of a point.
  struct Slopes {
    double left, right;
    double central() const { return (left + right) / 2; }
    bool enclose(double x, double slack) const { return std::abs(x - central()) <= std::abs(right - left) / 2 + slack; }
  };

  void measure_rounding(detail::Runtime &runtime, const std::vector<Tensor> &gradients) {
    Replay<float> single(runtime, runtime.snapshot(), gradients);
    Replay<double> exact(runtime, runtime.snapshot(), gradients);
    single.run();
    exact.run();
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      Numbers differences = exact.result(gradients[i]);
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

  void check_elements(const Subject &subject, Replay<double> &replay, const Tensor &y, const Numbers &base) {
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
    for (const auto &[i, at] : slopes) {
      const double analytic = subject.gradient[i];
      const double allowed =
          options_.tolerance * std::abs(at.central()) + floor + 8 * subject.rounding + 1e-15 * loss_size / step_at(i);
      if (std::isfinite(analytic) && std::abs(at.right - at.left) > allowed) {
        ++(at.enclose(analytic, allowed) ? report_.checked : report_.kinks);
      } else {
        compare(subject, i, analytic, at.central(), allowed);
      }
    }
  }

  std::vector<float> rerun(const Subject &subject, const Numbers &direction, double step) {
    rehearsal_.rewind();
    std::vector<float> moved = subject.numbers;
    for (std::size_t i = 0; i < moved.size(); ++i) moved[i] += static_cast<float>(step * direction[i]);
    subject.parameter->value().reset_by_vector(moved);
    Graph graph;
    const Graph::Scope scope(graph);
    return loss_().to_vector();
  }

  /// The first direction follows the gradient's signs, so that an error of scale cannot cancel. No one step suits every
  /// function in float, so the one that agrees best counts.
  void check_directions(const Subject &subject) {
    constexpr u32 DIRECTIONS = 4;
    constexpr double STEPS[] = {1e-2, 3e-3, 1e-3, 3e-4};
    Numbers direction(subject.numbers.size());
    const std::vector<float> base = rerun(subject, direction, 0);
    for (u32 d = 0; d < DIRECTIONS; ++d) {
      double analytic = 0, squares = 0;
      for (std::size_t i = 0; i < direction.size(); ++i) {
        const bool is_negative = d == 0 ? subject.gradient[i] < 0 : random_() % 2 == 0;
        direction[i] = (is_negative ? -1 : 1) * (0.5 + static_cast<double>(random_() % 512) / 1024);
        analytic += direction[i] * subject.gradient[i];
        squares += std::pow(direction[i] * subject.gradient[i], 2);
      }
      double numeric = 0, allowed = 0;
      for (const double step : STEPS) {
        const Slopes at{total_change(base, rerun(subject, direction, -step)) / -step,
                        total_change(base, rerun(subject, direction, step)) / step};
        const double slack = options_.tolerance * std::max(std::abs(analytic), std::sqrt(squares)) +
                             2e-7 * largest(base) * std::sqrt(base.size()) / step;
        const bool is_kink =
            step == STEPS[3] && std::abs(at.right - at.left) > 16 * slack && at.enclose(analytic, slack);
        if (step == STEPS[0] ||
            !(std::abs(at.central() - analytic) / slack >= std::abs(numeric - analytic) / allowed)) {
          numeric = at.central();
          allowed = slack;
        }
        if (is_kink) allowed = std::max(allowed, std::abs(numeric - analytic));
        if (std::abs(numeric - analytic) <= allowed) break;
      }
      compare(subject, d, analytic, numeric, allowed);
    }
  }

  const std::function<Node()> &loss_;
  const GradientCheckOptions &options_;
  detail::Rehearsal rehearsal_;
  std::vector<Subject> subjects_;
  std::mt19937 random_;
  double largest_gradient_ = 0;
  GradientReport report_;
};

}  // namespace

GradientReport check_gradients(const std::function<Node()> &loss, const std::vector<Parameter *> &params,
                               const GradientCheckOptions &options) {
  PRIMITIV_REQUIRE(loss != nullptr, "check_gradients: the loss function is empty");
  return Checker(loss, params, options).run();
}

std::ostream &operator<<(std::ostream &out, const GradientReport &report) {
  out << fmt::format(
      "gradients {} in {} comparisons; the worst is {} {} of parameter {} {}: backward gave {:.7g}, "
      "finite differences {:.7g}",
      report.ok() ? "agree" : "DISAGREE", report.checked, report.in_double ? "element" : "direction", report.element,
      report.parameter, report.shape.to_string(), report.analytic, report.numeric);
  if (report.kinks > 0) out << fmt::format("; {} left out at kinks", report.kinks);
  if (!report.in_double) out << " (in float along random directions, since the loss reads values on the host)";
  return out;
}

}  // namespace primitiv
