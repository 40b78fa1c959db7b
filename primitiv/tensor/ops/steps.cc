// The primitives that tell a device where a step ends, and what it changes.
#include "primitiv/tensor/internals.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using State = detail::Value::State;

bool is_whole_value(const Tensor &x) {
  const Shape &shape = TensorInternals::shape(x);
  u32 stride = 1;
  for (u32 dim = 0; dim < shape.depth(); stride *= shape[dim++]) {
    if (shape[dim] > 1 && TensorInternals::strides(x)[dim] != stride) return false;
  }
  return (!shape.has_batch() || TensorInternals::strides(x)[BATCH] == stride) && TensorInternals::has_storage(x) &&
         TensorInternals::value(x)->size == shape.size();
}

}  // namespace

// The runtime swaps whole values, and a swap must show nowhere but in `after`. Other cases get a copy.
void make_revocable(std::span<Replacement> replacements) {
  std::vector<detail::Runtime::Replaced> replaced;
  replaced.reserve(replacements.size());
  Device *device = nullptr;
  const auto hand_over = [&] {
    if (!replaced.empty()) TensorInternals::runtime(*device)->make_revocable(replaced);
    replaced.clear();
  };
  for (auto &[before, after] : replacements) {
    const plan::ValuePtr &value = TensorInternals::value(after);
    if (!before.valid() || value == TensorInternals::value(before) || value->state == State::HOST ||
        TensorInternals::shape(before) != TensorInternals::shape(after)) {
      continue;
    }
    if (Device *here = &after.device(); here != device) {
      hand_over();
      device = here;
    }
    if (&before.device() != device) continue;
    const bool is_own = value->state == State::PENDING && value.use_count() == 2;  // The other owner is its tape.
    if (!is_own || !is_whole_value(after)) after = copy(after);
    if (!is_whole_value(before)) before = copy(before);
    replaced.push_back({TensorInternals::value(before), *TensorInternals::value(after)});
  }
  hand_over();
}

void start_work(Device &device) {
  detail::Runtime &runtime = *TensorInternals::runtime(device);
  runtime.flush(runtime.backend().shortest_run());
}

void end_step(Device &device, StepCount count) { TensorInternals::runtime(device)->end_step(std::move(count)); }

}  // namespace primitiv::ops
