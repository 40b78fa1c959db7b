// The forward pass of batches. backward.cc has the other.
#include "primitiv/graph/batching/batch.h"

#include "primitiv/base/log.h"
#include "primitiv/graph/state.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

using ops::BATCH;
using ops::u32;

/// Stands for a chain of additions, whose terms are its samples.
class Total final : public Function {
 public:
  void forward(Forward &call, std::span<Tensor> results) const override { results[0] = ops::sum(call.x(0), BATCH); }
  void backward(Backward &call) const override { call.gx(0).add(call.gy()); }
};

bool is_on_host(const Tensor &x) {
  const Value &value = *TensorInternals::value(x);
  return !is_narrow(value.type) && (value.state == Value::State::CONSTANT ||
                                    (value.state == Value::State::HOST && TensorInternals::view(x).is_contiguous()));
}

/// Inputs and constants as one upload, which costs the planner nothing for each.
Tensor join_on_host(std::span<const Tensor *const> xs) {
  const Tensor &first = *xs[0];
  const Shape shape = first.shape().resize_batch(static_cast<u32>(xs.size()));
  const float k = TensorInternals::value(first)->constant;
  if (std::ranges::all_of(xs, [&](const Tensor *x) { return ops::is_constant(*x, k); }))
    return ops::expand(first, shape);
  std::vector<float> numbers(shape.size());
  auto next = numbers.begin();
  for (const Tensor *x : xs) {
    const Value &value = *TensorInternals::value(*x);
    next = value.state == Value::State::CONSTANT
               ? std::fill_n(next, shape.volume(), value.constant)
               : std::copy_n(value.host.begin() + TensorInternals::offset(*x), shape.volume(), next);
  }
  return ops::upload(first.device(), shape, ops::type_of(first), numbers.data());
}

}  // namespace

Tensor pick_samples(const Tensor &x, std::span<const u32> samples) {
  const auto count = static_cast<u32>(samples.size());
  if (std::ranges::max(samples) < x.shape().batch()) {
    if (TensorInternals::strides(x)[BATCH] == 0) return ops::expand(x, x.shape().resize_batch(count));
    const auto is_gap = [](u32 sample, u32 next) { return next != sample + 1; };
    if (std::ranges::adjacent_find(samples, is_gap) == samples.end())
      return ops::slice(x, BATCH, samples[0], samples[0] + count);
  }
  return ops::gather(x, ops::indices(x.device(), Shape({}, count), samples), BATCH);
}

void GraphState::find_shares(Feed &feed, Arena &arena) const {
  struct Run {
    u32 stack, first, end;
    auto operator<=>(const Run &) const = default;
  };
  SmallVector<Run, 16> runs;
  for (u32 place = 0; place < feed.outputs.size(); ++place) {
    const u32 stack = outputs[feed.outputs[place]].stack;
    if (runs.empty() || runs.back().stack != stack) runs.push_back({stack, place, place});
    ++runs.back().end;
  }
  std::ranges::sort(runs);
  const std::span<u32> rows = arena.array<u32>(feed.outputs.size()), places = arena.array<u32>(rows.size());
  SmallVector<Share, 4> shares;
  for (std::size_t i = 0, start = 0, next = 0; i < runs.size(); ++i) {
    for (u32 place = runs[i].first; place < runs[i].end; ++place, ++next) {
      rows[next] = outputs[feed.outputs[place]].row;
      places[next] = place;
    }
    if (i + 1 < runs.size() && runs[i + 1].stack == runs[i].stack) continue;
    shares.push_back({runs[i].stack, rows.subspan(start, next - start), places.subspan(start, next - start)});
    start = next;
  }
  feed.shares = arena.copy<Share>(shares);
}

Tensor GraphState::join(Feed &feed) {
  if (feed.outputs.size() == 1) {
    const Tensor &x = value_of(feed.outputs[0]);
    return ops::expand(x, x.shape().resize_batch(feed.samples));
  }
  find_shares(feed, batch_lists_);
  if (const Share &only = feed.shares[0];
      feed.shares.size() == 1 && only.stack != NONE && stacks_[only.stack].value.valid())
    return pick_samples(stacks_[only.stack].value, only.rows);
  TensorList parts;
  RecycledVector<const Tensor *> on_host;
  Numbers order(feed.samples), host_places;
  u32 next = 0;
  for (const auto &[stack, rows, places] : feed.shares) {
    if (stack != NONE && stacks_[stack].value.valid()) {
      parts.push_back(pick_samples(stacks_[stack].value, rows));
      for (const u32 place : places) order[place] = next++;
      continue;
    }
    for (const u32 place : places) {
      const Tensor &x = value_of(feed.outputs[place]);
      if (is_on_host(x)) {
        on_host.push_back(&x);
        host_places.push_back(place);
      } else {
        parts.push_back(x);
        order[place] = next++;
      }
    }
  }
  if (!on_host.empty()) parts.push_back(join_on_host(on_host));
  for (const u32 place : host_places) order[place] = next++;
  return pick_samples(ops::concat(parts, BATCH), order);
}

void GraphState::run_batch(std::span<const u32> members, std::span<const bool> shared) {
  if (members.size() == 1) {
    ++turn_;
    return run_forward(members[0]);
  }
  const Operation &leader = operations[members[0]];
  const auto count = static_cast<u32>(members.size());
  Batch batch{leader.function, batch_lists_.copy(members), batch_lists_.array<Feed>(leader.argument_count())};
  for (u32 i = 0; i < batch.feeds.size(); ++i) {
    const auto argument_of = [&](u32 id) { return arguments_[operations[id].first_argument + i]; };
    const auto differs = [&, first = argument_of(members[0])](u32 id) { return argument_of(id) != first; };
    const u32 samples = shared[i] || std::ranges::none_of(members, differs) ? 1 : count;
    const std::span<u32> own = batch_lists_.array<u32>(samples);
    std::ranges::transform(members.first(samples), own.begin(), argument_of);
    batch.feeds[i] = {own, samples};
  }
  const bool has_samples =
      leader.function->has_id || std::ranges::max_element(batch.feeds, {}, &Feed::samples)->samples > 1;
  if (!has_samples) {
    // The members have the same arguments, so the smallest is repeated.
    const auto cost = [&](const Feed &feed) {
      return std::pair(leader.function->shares(&feed - batch.feeds.data()), outputs[feed.outputs[0]].shape().size());
    };
    std::ranges::min_element(batch.feeds, {}, cost)->samples = count;
  }
  run(std::move(batch));
}

void GraphState::run_sum(u32 id, std::span<const u32> terms, std::span<const u32> within) {
  static const Total TOTAL;
  const Feed feed{batch_lists_.copy(terms), static_cast<u32>(terms.size())};
  run({&TOTAL, batch_lists_.copy<u32>({&id, 1}), batch_lists_.copy<Feed>({&feed, 1})});
  for (const u32 inner : within) finish(operations[inner]);
}

void GraphState::run(Batch batch) {
  const Operation &leader = operations[batch.members[0]];
  const ops::Origin origin(leader.name());
  const auto count = static_cast<u32>(batch.members.size());
  const Shape shape = outputs[leader.first_output].shape().resize_batch(count);
  const Typing typing = outputs[leader.first_output].typing;
  PRIMITIV_LOG(TRACE, "batched {} {} of {} samples", count, leader.name(), batch.feeds.back().samples);

  Numbers ids;
  ops::RngReplay::ByOperation draws;
  const Function &function = *batch.function;
  if (function.has_id) ids.reserve(count);
  for (u32 i = 0; i < count && (function.has_id || function.draws); ++i) {
    if (function.has_id) ids.push_back(ids_of(operations[batch.members[i]])[0]);
    if (function.draws) draws[0].push_back(draws_[batch.members[i]][0]);
  }
  Tensors arguments;
  batch.arguments.reserve(batch.feeds.size());
  for (Feed &feed : batch.feeds) arguments.push_back(&batch.arguments.emplace_back(join(feed)));
  batch.results.resize(leader.output_count());
  Forward call{arguments, leader.has_gradient ? &batch.saved : nullptr, typing.type, ids};
  const ops::RngReplay log(draws, 0);
  function.forward(call, batch.results);
  round_to_result_type(batch.results, typing);

  batch.first_stack = static_cast<u32>(stacks_.size());
  for (const Tensor &result : batch.results) {
    stacks_.emplace_back(Stack{ops::expand(result, shape), static_cast<u32>(batches_.size()), count});
  }
  for (u32 i = 0; i < batch.arguments.size(); ++i) {
    if (!keeps_argument(leader, i)) batch.arguments[i].invalidate();
  }
  if ((leader.keep & KEEP_Y) == 0) std::ranges::for_each(batch.results, &Tensor::invalidate);
  hand_out(batches_.emplace_back(std::move(batch)), call.has_saved);
}

// Nothing fails from here on.
void GraphState::hand_out(const Batch &batch, bool saves) {
  ++turn_;
  for (u32 row = 0; row < batch.members.size(); ++row) {
    Operation &operation = operations[batch.members[row]];
    for (u32 i = 0; i < operation.output_count(); ++i) {
      Output &output = outputs[operation.first_output + i];
      output.stack = batch.first_stack + i;
      output.row = row;
      output.uses -= operation.keep & KEEP_Y;
      output.holds_stack = output.uses > 0;
      stacks_[output.stack].holders += output.uses > 0;
    }
    for (u32 i = 0; (operation.keep & KEEP_X) != 0 && i < operation.argument_count(); ++i) {
      if (keeps_argument(operation, i)) release(arguments_of(operation)[i]);
    }
    operation.keep &= NO_GRADIENT;
    operation.saves = saves;
    finish(operation);
  }
  for (u32 stack = batch.first_stack; stack < stacks_.size(); ++stack) {
    if (stacks_[stack].holders == 0) stacks_[stack].value.invalidate();
  }
  ++turn_;
}

}  // namespace primitiv::detail
