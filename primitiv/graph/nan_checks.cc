#include "primitiv/graph/nan_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>

#include "primitiv/base/environment.h"
#include "primitiv/base/require.h"
#include "primitiv/base/value_summary.h"
#include "primitiv/graph/debugging.h"
#include "primitiv/graph/state.h"

namespace primitiv {
namespace detail {
namespace {

/// A report lists this many arguments, and this many operations of the path.
constexpr std::size_t MOST_LISTED = 12;

/// A value's shape and what it holds, as in "[4]x1, from -1 to 3, 1 NaN".
std::string describe(const Tensor &x) {
  const ValueSummary summary(x.to_vector());
  std::string text = x.shape().to_string();
  if (x.type() != ElementType::F32) text += fmt::format(" {}", name_of(ops::type_of(x)));
  if (summary.has_finite()) text += fmt::format(", from {:g} to {:g}", summary.least, summary.greatest);
  if (summary.nans > 0) text += fmt::format(", {} NaN", summary.nans);
  if (summary.infinities > 0) text += fmt::format(", {} infinite", summary.infinities);
  return text;
}

std::string describe_arguments(std::span<const Tensor *const> arguments) {
  std::string text;
  for (std::size_t i = 0; i < std::min(arguments.size(), MOST_LISTED); ++i) {
    if (arguments[i]->valid()) text += fmt::format("\n  argument {}: {}", i, describe(*arguments[i]));
  }
  return text;
}

std::string describe_nan(const char *name, std::span<const Tensor *const> arguments, const Tensor &result) {
  return fmt::format("{}: the result holds NaN\n  result: {}{}", name, describe(result), describe_arguments(arguments));
}

// Follows an argument that is not finite if there is one, and else the latest that was computed from something.
std::string path_to(const GraphState &state, u32 id) {
  const auto suspicion = [&](u32 index) {
    const Output &output = state.outputs[index];
    return std::tuple(!output.is_finite, state.operations[output.operation].argument_count() > 0, index);
  };
  std::string text = "The path to it, latest first:";
  u32 index = state.operations[id].first_output;
  for (std::size_t length = 1, skipped = 0;; ++length) {
    const Output &output = state.outputs[index];
    const Operation &operation = state.operations[output.operation];
    const auto arguments = state.arguments_of(operation);
    const u32 next = arguments.empty() ? index : std::ranges::max(arguments, {}, suspicion);
    const bool is_source = !output.is_finite && (arguments.empty() || state.outputs[next].is_finite);
    if (length <= MOST_LISTED || is_source || arguments.empty()) {
      if (skipped > 0) text += fmt::format("\n  ... {} more", std::exchange(skipped, 0));
      std::vector<std::string> shapes;
      for (const u32 argument : arguments.first(std::min(arguments.size(), MOST_LISTED))) {
        shapes.push_back(state.outputs[argument].shape().to_string());
      }
      const std::string attributes = operation.function->describe_attributes();
      if (!attributes.empty()) shapes.push_back(attributes);
      text += fmt::format("\n  #{} {}({}{}) -> {}{}", output.operation, operation.name(), fmt::join(shapes, ", "),
                          arguments.size() > MOST_LISTED ? ", ..." : "", output.shape().to_string(),
                          is_source ? "  <- the first that is not finite" : "");
    } else {
      ++skipped;
    }
    if (arguments.empty()) return text;
    index = next;
  }
}

}  // namespace

std::atomic<Checking> checking_mode = Checking::UNREAD;

bool read_checking_mode() {
  if (Checking unread = Checking::UNREAD; checking_mode == unread) {
    const bool is_on = environment_switch("PRIMITIV_CHECK", false);
    checking_mode.compare_exchange_strong(unread, is_on ? Checking::ON : Checking::OFF);
  }
  return checking_mode == Checking::ON;
}

void check_results(const char *name, std::span<const Tensor *const> arguments, std::span<const Tensor> results) {
  for (const Tensor &result : results) {
    PRIMITIV_REQUIRE(ValueSummary(result.to_vector()).nans == 0, "{}", describe_nan(name, arguments, result));
  }
}

void check_update(const Tensor &value, const Tensor &gradient) {
  PRIMITIV_REQUIRE(ValueSummary(value.to_vector()).nans == 0,
                   "Optimizer::update: a parameter would hold NaN\n  new value: {}\n  gradient: {}", describe(value),
                   describe(gradient));
}

void check_forward(GraphState &state, u32 id, std::span<const Tensor *const> xs, std::span<const Tensor> results) {
  const Operation &operation = state.operations[id];
  const auto arguments = state.arguments_of(operation);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].valid()) continue;
    const ValueSummary summary(results[i].to_vector());
    state.outputs[operation.first_output + i].is_finite = summary.nans + summary.infinities == 0;
    if (summary.nans + summary.infinities == 0) continue;
    // Parameters are no operation's result, so they are looked at only now.
    for (std::size_t j = 0; j < arguments.size(); ++j) {
      const ValueSummary given(xs[j]->to_vector());
      state.outputs[arguments[j]].is_finite = given.nans + given.infinities == 0;
    }
    PRIMITIV_REQUIRE(summary.nans == 0, "{}\n{}", describe_nan(operation.name(), xs, results[i]), path_to(state, id));
  }
}

void check_backward(const GraphState &state, u32 id, const Backward &call) {
  for (std::size_t i = 0; i < call.gradients.size(); ++i) {
    // The slices of a sparse gradient are the gradients of lookups, which have been checked.
    if (!call.wants(i) || call.gx(i).empty() || call.gx(i).is_sparse()) continue;
    const Tensor sum = call.gx(i).take();
    call.gx(i).add(sum);
    const ValueSummary summary(sum.to_vector());
    if (summary.nans + summary.infinities == 0) continue;
    const auto reached = std::ranges::find_if(call.result_gradients, &Tensor::valid);
    PRIMITIV_FAIL("{}: in backward, the gradient of argument {} {}\n  that gradient: {}\n  the result's: {}{}\n{}",
                  state.operations[id].name(), i, summary.nans > 0 ? "holds NaN" : "is infinite", describe(sum),
                  describe(*reached), describe_arguments(call.arguments), path_to(state, id));
  }
}

}  // namespace detail

void set_checking(bool on) { detail::checking_mode = on ? detail::Checking::ON : detail::Checking::OFF; }

bool checking() { return detail::is_checking(); }

}  // namespace primitiv
