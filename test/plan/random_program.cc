// Runs one random program on two devices, and compares all that it reads.
#include "test/plan/random_program.h"

#include <array>
#include <cfenv>
#include <cmath>

#include "primitiv/functions/functions.h"
#include "primitiv/train/optimizers.h"
#include "test/plan/random_graph.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

u32 setting(const char *name, u32 usual) {
  const char *asked = std::getenv(name);
  return asked != nullptr ? std::stoul(asked) : usual;
}

/// Each eps is large, since a tiny one would turn the rounding error of a zero gradient into a full step.
std::unique_ptr<Optimizer> make_optimizer(u32 kind) {
  switch (kind) {
    case 0: return std::make_unique<optimizers::MomentumSGD>(0.125f);
    case 1: return std::make_unique<optimizers::AdaGrad>(0.125f, 0.5f);
    case 2: return std::make_unique<optimizers::RMSProp>(0.125f, 0.5f, 0.5f);
    case 3: return std::make_unique<optimizers::AdaDelta>(0.5f, 0.01f);
    case 4: return std::make_unique<optimizers::Adam>(0.125f, 0.5f, 0.75f, 0.5f);
    case 5: return std::make_unique<optimizers::AdamW>(0.125f, 0.5f, 0.75f, 0.5f);
    default: return std::make_unique<optimizers::SGD>(0.125f);
  }
}

/// The precisions that round their operands go with the typed programs, whose errors are of that size anyway.
Precision precision_for(u32 seed, bool typed) {
  if (typed) return std::array{Precision::FP32, Precision::BF16, Precision::TF32}[seed / 4 % 3];
  return seed % 3 == 2 ? Precision::TF32X3 : Precision::FP32;
}

class RandomProgram {
 public:
  RandomProgram(Device &device, u32 seed, u32 most_calls, bool typed = false)
      : dice_(seed),
        calls_(dice_.seed(), seed % 32 == 31 || seed % 32 == 29, typed),
        optimizer_(make_optimizer(dice_.below(8))) {
    Device::set_default(device);
    device.set_seed(seed);
    device.set_deterministic(seed % 2 == 0);
    device.set_precision(precision_for(seed, typed));
    const Graph::Scope scope(graph_);
    if (dice_.one_in(4)) optimizer_->set_weight_decay(0.125f);
    if (dice_.one_in(4)) optimizer_->set_gradient_clipping(0.5f);
    const bool brief = most_calls < 8;
    const u32 structure = dice_.seed(), sizes = dice_.seed(), calls = 1 + dice_.below(most_calls);
    // A later step repeats the first on new data, which should find its plans cached, or changes sizes, or all.
    for (u32 step = 0, steps = brief ? 2 : 2 + dice_.below(3); step < steps; ++step) {
      const u32 change = step == 0 ? 0 : dice_.below(brief ? 3 : 5);
      run_step(structure + (change == 4 ? step : 0), sizes + (change >= 2 ? step : 0), calls);
    }
    for (auto &[name, parameter] : calls_.parameters) read(name, parameter.value().to_vector());
    for (const Tensor &tensor : held_) read("a held tensor", tensor.to_vector());
    device.set_deterministic(false);
    device.set_precision(Precision::FP32);
  }

  const std::string &text() const { return calls_.text; }
  std::vector<Floats> readings;

 private:
  void note(const std::string &line) { calls_.text += line + "\n"; }

  void read(const std::string &what, Floats values) {
    note("reading " + std::to_string(readings.size()) + ": " + what);
    readings.push_back(std::move(values));
  }

  void read(const Node &node) { read("n" + std::to_string(node.operator_id()), node.to_vector()); }

  Parameter &any_parameter(Dice &dice) {
    auto &[name, parameter] = *std::next(calls_.parameters.begin(), dice.below(calls_.parameters.size()));
    note("with " + name);
    return parameter;
  }

  /// Changes `x` in place, often by a view of itself, which a kernel that overwrites its input would get wrong.
  void change(Tensor &x, Dice &dice) {
    const Shape s = x.shape(), other_batch = s.resize_batch(s.has_batch() ? 1 : 3);
    if (dice.one_in(2)) held_.push_back(dice.one_in(2) ? x : F::slice(x, 0, s[0] / 2, s[0]));
    const u32 kind = dice.below(9);
    note("in-place change " + std::to_string(kind) + " of " + s.to_string());
    const auto rows = [&] { return x.reshape({s[0], s.volume() / s[0]}); };
    switch (kind) {
      case 0: x *= 0.5f; break;
      case 1: (x -= F::flip(x, dice.below(2))) *= 0.5f; break;
      case 2: (x += F::transpose(rows()).reshape(s)) *= 0.5f; break;
      case 3: x -= F::broadcast(F::mean(x, 0), 0, s[0]); break;
      case 4: x -= F::broadcast(F::slice(x, 0, 0, 1), 0, s[0]); break;
      case 5: x += F::input<Tensor>(other_batch, calls_.floats(other_batch.size())); break;
      case 6: {
        const Tensor first = F::slice(rows(), 0, 0, 1);
        x = F::tanh(F::matmul(F::sin(F::matmul(rows(), F::transpose(first))), first)).reshape(s);
        break;
      }
      case 7: x.reset_by_vector(calls_.floats(s.size())); break;
      default: x.reset(0.25f);
    }
  }

  void run_step(u32 structure, u32 sizes, u32 calls) {
    Dice dice(~structure);
    note("a step:");
    calls_.begin(structure, sizes);
    for (u32 call = 0; call < calls; ++call) {
      calls_.add_call();
      if (dice.one_in(12)) read(calls_.any());
    }
    const Node kept = calls_.any(), loss = calls_.loss();
    for (auto &[name, parameter] : calls_.parameters) optimizer_->add(parameter);
    if (dice.one_in(3)) read(loss);
    if (!dice.one_in(3)) optimizer_->reset_gradients();
    warnings_of([&] {  // Some losses depend on no parameter.
      loss.backward();
      if (dice.one_in(4)) (dice.one_in(2) ? loss : RandomGraph::loss_of(kept)).backward();
    });
    if (dice.one_in(6)) change(any_parameter(dice).gradient(), dice);
    if (dice.one_in(2)) {
      Tensor state = graph_.forward(kept);
      if (!held_.empty() && held_.back().shape() == state.shape()) state += held_.back();
      change(state, dice);
      held_.push_back(state);
    }
    optimizer_->update();
    if (dice.one_in(4)) read(kept);
    if (dice.one_in(8)) Device::get_default().wait();
    graph_.clear();
    if (dice.one_in(2)) read("its gradient", any_parameter(dice).gradient().to_vector());
    if (dice.one_in(3)) change(any_parameter(dice).value(), dice);
  }

  Dice dice_;
  Graph graph_;
  RandomGraph calls_;
  std::unique_ptr<Optimizer> optimizer_;
  std::vector<Tensor> held_;
};

/// Of the program in float32.
std::vector<Floats> readings_when_rounding(int direction, u32 seed, u32 most_calls) {
  std::fesetround(direction);
  const std::shared_ptr<void> restore(nullptr, [](void *) { std::fesetround(FE_TONEAREST); });
  return RandomProgram(shared_device("naive"), seed, most_calls).readings;
}

/// The largest difference, which is infinite if a number is not finite.
double distance(const Floats &a, const Floats &b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(double{a[i]} - b.at(i));
    if (!std::isfinite(difference)) return INFINITY;
    if (difference > largest) largest = difference;
  }
  return largest;
}

}  // namespace

// A reading's unit of error is half an ulp of its largest element, or of 1, the size of the values that it came from,
// plus how far Naive's own reading moves when each inexact operation rounds up, or down. That measures how this program
// magnifies errors of one ulp. A device's operations may be worse than that by the 16 ulps that OpenCL allows a
// function, or by the square root of the length of a sum in float, about 64 for the longest parts that are summed here.
//
// Every fourth program draws types. There such an error can tip a rounding, so the unit is half an ulp of bfloat16,
// plus how far all the roundings together have moved Naive's reading.
::testing::AssertionResult agrees_with_naive(Device &device, u32 seed, u32 most_calls) {
  const bool typed = seed % 4 == 1;
  const double units = typed ? 4 : 64, half_ulp = typed ? 0x1p-9 : 0x1p-24;
  const std::vector<int> directions = typed ? std::vector{FE_TONEAREST} : std::vector{FE_UPWARD, FE_DOWNWARD};
  const RandomProgram expected(shared_device("naive"), seed, most_calls, typed),
      actual(device, seed, most_calls, typed);
  std::vector<std::vector<Floats>> disturbed;
  for (std::size_t i = 0; i < expected.readings.size(); ++i) {
    const Floats &wanted = expected.readings[i];
    const double error = distance(actual.readings[i], wanted);
    const double size = std::max(1.0, distance(wanted, Floats(wanted.size())));
    double moved = 0;
    const auto allowed = [&] { return units * (half_ulp * size + moved); };
    for (std::size_t run = 0; run < directions.size() && error > allowed(); ++run) {
      if (run == disturbed.size()) disturbed.push_back(readings_when_rounding(directions[run], seed, most_calls));
      moved = std::max(moved, distance(disturbed[run][i], wanted));
    }
    if (error <= allowed() && std::isfinite(allowed())) continue;
    return ::testing::AssertionFailure() << "reading " << i << " is off by " << error << ", with " << allowed()
                                         << " allowed: " << near(actual.readings[i], wanted, allowed() / size).message()
                                         << "\nin the program of seed " << seed << " and at most " << most_calls
                                         << " calls:\n"
                                         << expected.text();
  }
  return ::testing::AssertionSuccess();
}

void run_programs(Device &device, u32 first, u32 count, u32 most_calls) {
  first = setting("PRIMITIV_TEST_FIRST_SEED", first);
  count = program_count(count);
  most_calls = setting("PRIMITIV_TEST_CALLS", most_calls);
  for (u32 seed = first, failures = 0; seed < first + count && failures < 3; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const auto agrees = agrees_with_naive(device, seed, most_calls);
    EXPECT_TRUE(agrees);
    failures += agrees ? 0 : 1;
  }
  const Device::Statistics counts = device.statistics();
  std::cout << count << " programs from seed " << first << ": " << counts.plan_misses << " plans made, "
            << counts.plan_hits << " found cached, " << counts.kernels_compiled << " kernels compiled\n";
}

u32 program_count(u32 usual) { return setting("PRIMITIV_TEST_PROGRAMS", usual); }

}  // namespace primitiv::test
