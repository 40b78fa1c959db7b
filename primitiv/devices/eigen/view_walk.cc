// Walks a strip through a view in runs of evenly spaced addresses, to load, store, gather or scatter it.
#include "primitiv/devices/eigen/view_walk.h"

#include <algorithm>
#include <utility>

namespace primitiv::cpu {
namespace {

/// The signed meaning of a stride, which is kept modulo 2^32.
std::ptrdiff_t distance(u32 address, u32 stride) { return std::ptrdiff_t{address + stride} - address; }

}  // namespace

ViewWalk::ViewWalk(const Kernels &kernels, const plan::View &view, u32 step, u32 pitch)
    : kernels_(&kernels), view_(&view), along_(direction(step)), across_(direction(pitch)) {
  if (step != 1 || view.rank < 2 || view.axes[0].size >= SHORT_AXIS) return;
  constexpr u32 LONGEST_PERIOD = 256;
  for (u32 axis = 0; axis < view.rank && span_ <= LONGEST_PERIOD; ++axis) {
    period_ = span_;
    span_ *= view.axes[axis].size;
  }
  offsets_.resize(std::min(span_, 2 * LONGEST_PERIOD));
  for (u32 i = 0; i < offsets_.size(); ++i) offsets_[i] = view.address(i) - view.offset;
}

ViewWalk::Direction ViewWalk::direction(u32 distance) const {
  Direction result{0, distance};
  while (result.axis + 1 < view_->rank && result.count % view_->axes[result.axis].size == 0) {
    result.count /= view_->axes[result.axis++].size;
  }
  return result;
}

u32 ViewWalk::locate(u32 position, u32 *coordinates) const {
  u32 address = view_->offset;
  for (u32 axis = 0; axis < view_->rank; ++axis) {
    const auto [size, stride] = view_->axes[axis];
    const u32 rest = position < size ? 0 : position / size;
    coordinates[axis] = position - rest * size;
    address += coordinates[axis] * stride;
    position = rest;
  }
  return address;
}

std::optional<ViewWalk::Spacing> ViewWalk::spacing(const Strip &strip) const {
  if (view_->rank == 0) return Spacing{view_->offset, 0, 0};
  u32 coordinates[plan::View::MAX_RANK];
  const u32 address = locate(strip.first, coordinates);
  const auto extend = [&](Direction way, u32 count, std::ptrdiff_t &stride) {
    stride = count > 1 ? distance(address, way.count * view_->axes[way.axis].stride) : 0;
    coordinates[way.axis] += way.count * (count - 1);
    return coordinates[way.axis] < view_->axes[way.axis].size;
  };
  Spacing even{address, 0, 0};
  if (extend(along_, strip.width, even.step) && extend(across_, strip.height, even.pitch)) return even;
  return std::nullopt;
}

std::optional<Grid> ViewWalk::in_place(float *memory, const Strip &strip) const {
  const auto even = spacing(strip);
  return even ? std::optional(Grid{memory + even->address, even->step, even->pitch}) : std::nullopt;
}

template <typename Visit>
void ViewWalk::for_each_run(const Strip &strip, const Visit &visit) const {
  if (view_->rank == 0) return visit(Run{0, 0, 1, view_->offset, 0, nullptr});
  const auto [size, stride] = view_->axes[along_.axis];
  u32 coordinates[plan::View::MAX_RANK];
  for (u32 line = 0; line < strip.height; ++line) {
    for (Run run{line, 0, 0, 0, along_.count * stride, nullptr}; run.begin < strip.width; run.begin += run.count) {
      const u32 position = strip.first + line * strip.pitch + run.begin * strip.step, left = strip.width - run.begin;
      if (offsets_.empty()) {
        run.base = locate(position, coordinates);
        const u32 room = size - coordinates[along_.axis];
        run.count = std::min(left, along_.count == 1 ? room : divide_up(room, along_.count));
      } else {
        const u32 phase = position % period_;
        run.base = locate(position - phase, coordinates);
        run.offsets = &offsets_[phase];
        run.count = std::min({left, static_cast<u32>(offsets_.size()) - phase, span_ - position % span_});
      }
      visit(run);
    }
  }
}

void ViewWalk::load(float *memory, const Strip &strip, const Grid &to) const {
  if (const auto grid = in_place(memory, strip)) return kernels_->copy(to, *grid, strip.width, strip.height);
  for_each_run(strip, [&](const Run run) {
    const Grid part = subgrid(to, run.begin, run.line);
    if (run.offsets == nullptr) {
      return kernels_->copy(part, {memory + run.base, distance(run.base, run.stride), 0}, run.count, 1);
    }
#pragma GCC unroll 4
    for (u32 i = 0; i < run.count; ++i) part.data[i] = memory[run.address(i)];
  });
}

void ViewWalk::store(float *memory, const Strip &strip, const Grid &from) const {
  if (const auto grid = in_place(memory, strip)) return kernels_->copy(*grid, from, strip.width, strip.height);
  for_each_run(strip, [&](const Run run) {
    const Grid part = subgrid(from, run.begin, run.line);
    if (run.offsets == nullptr) {
      return kernels_->copy({memory + run.base, distance(run.base, run.stride), 0}, part, run.count, 1);
    }
#pragma GCC unroll 4
    for (u32 i = 0; i < run.count; ++i) memory[run.address(i)] = part.data[i * part.step];
  });
}

void ViewWalk::load(plan::Type type, void *memory, const Strip &strip, const Grid &to) const {
  if (const auto even = spacing(strip); even && even->step == 1) {
    return kernels_->widen(to, {type, memory, even->address, static_cast<std::size_t>(even->pitch)}, strip.width,
                           strip.height);
  }
  for_each_run(strip, [&](const Run run) {
    const Grid part = subgrid(to, run.begin, run.line);
    if (run.offsets == nullptr && run.stride == 1)
      return kernels_->widen(part, {type, memory, run.base, 0}, run.count, 1);
    for (u32 i = 0; i < run.count; ++i) part.data[i] = plan::load(type, memory, run.address(i));
  });
}

void ViewWalk::store(plan::Type type, void *memory, const Strip &strip, const Grid &from) const {
  if (const auto even = spacing(strip); even && even->step == 1) {
    return kernels_->narrow({type, memory, even->address, static_cast<std::size_t>(even->pitch)}, from, strip.width,
                            strip.height);
  }
  for_each_run(strip, [&](const Run run) {
    const Grid part = subgrid(from, run.begin, run.line);
    if (run.offsets == nullptr && run.stride == 1)
      return kernels_->narrow({type, memory, run.base, 0}, part, run.count, 1);
    for (u32 i = 0; i < run.count; ++i) plan::store(type, memory, run.address(i), part.data[i]);
  });
}

Grid ViewWalk::positions(Strip strip, Grid room) const {
  if (const auto even = spacing(strip)) {
    if (even->step == 0) strip.width = 1, room.step = 0;
    if (even->pitch == 0) strip.height = 1, room.pitch = 0;
  }
  for_each_run(strip, [&](const Run run) {
    float *codes = subgrid(room, run.begin, run.line).data;
    const std::size_t count = run.count;
    u32 address = run.base;
    if (run.offsets != nullptr) {
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) codes[i] = plan::encode_index(address + run.offsets[i]);
    } else {
#pragma omp simd linear(address : run.stride)
      for (std::size_t i = 0; i < count; ++i)
        codes[i] = plan::encode_index(std::exchange(address, address + run.stride));
    }
  });
  return room;
}

void ViewWalk::gather(plan::Type type, float *memory, const Strip &strip, const Grid &indices, plan::Indexing indexing,
                      const Grid &to) const {
  for_each_run(strip, [&](const Run run) {
    const Grid part = subgrid(to, run.begin, run.line), codes = subgrid(indices, run.begin, run.line);
    if (codes.step == 0 && run.offsets == nullptr && plan::decode_index(*codes.data) < indexing.bound) {
      const u32 base = run.base + plan::decode_index(*codes.data) * indexing.stride;
      if (!is_narrow(type)) return kernels_->copy(part, {memory + base, distance(base, run.stride), 0}, run.count, 1);
      if (run.stride == 1) return kernels_->widen(part, {type, memory, base, 0}, run.count, 1);
    }
    for (u32 i = 0; i < run.count; ++i) {
      const u32 index = plan::decode_index(codes.data[i * codes.step]),
                address = run.address(i) + index * indexing.stride;
      part.data[i] = index >= indexing.bound ? 0.0f
                     : is_narrow(type)       ? plan::load(type, memory, address)
                                             : memory[address];
    }
  });
}

void ViewWalk::scatter(float *memory, const Strip &strip, const Grid &indices, const plan::Store &store,
                       const Grid &from) const {
  const plan::Indexing indexing = store.indexing;
  for_each_run(strip, [&](const Run run) {
    const Grid part = subgrid(from, run.begin, run.line), codes = subgrid(indices, run.begin, run.line);
    u32 i = 0;
    if (!store.replaces && codes.step == 0 && run.offsets == nullptr && run.stride == 1) {
      const u32 index = plan::decode_index(*codes.data);
      if (index >= indexing.bound) return;
      const Grid terms[] = {{memory + (run.base + index * indexing.stride), 1, 0}, part};
      i = run.count - run.count % kernels_->lanes;
      kernels_->apply[static_cast<u32>(plan::Op::ADD)](terms[0], terms, i, 1);
    }
    for (; i < run.count; ++i) {
      const u32 index = plan::decode_index(codes.data[i * codes.step]);
      if (index >= indexing.bound) continue;
      const u32 address = run.address(i) + index * indexing.stride;
      if (store.replaces) {
        plan::store(store.type, memory, address, part.data[i * part.step]);
      } else {
        memory[address] += part.data[i * part.step];
      }
    }
  });
}

}  // namespace primitiv::cpu
