// Walks a strip through a view in runs of evenly spaced addresses, to load, store, gather or scatter it.
#include "primitiv/devices/eigen/view_walk.h"

#include <cmath>

#include <algorithm>
#include <utility>

namespace primitiv::cpu {
namespace {

/// The signed meaning of a stride, which is kept modulo 2^32.
std::ptrdiff_t distance(u32 address, u32 stride) { return std::ptrdiff_t{address + stride} - address; }

/// Calls `visit(i, address)` for each element of a run whose index is good, and `skip(i)` for the others. Each kind of
/// run gets a loop of its own, since these loops decide the speed of indexing element by element.
template <typename Run, typename Visit, typename Skip>
void for_each_index(const Run run, const Grid codes, const plan::Indexing indexing, const Visit visit,
                    const Skip skip) {
  const auto walk = [&](const auto address_of) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < run.count; ++i) {
      const u32 index = plan::decode_index(codes.data[i * codes.step]);
      if (index < indexing.bound) [[likely]] {
        visit(i, address_of(i) + index * indexing.stride);
      } else {
        skip(i);
      }
    }
  };
  if (run.offsets != nullptr) return walk([&](std::size_t i) { return run.base + run.offsets[i]; });
  if (run.stride == 0) return walk([&](std::size_t) { return run.base; });
  walk([&](std::size_t i) { return run.base + static_cast<u32>(i) * run.stride; });
}

void prefetch(const float *first, std::size_t count) {
  for (std::size_t i = 0; i < count; i += CACHE_LINE) __builtin_prefetch(first + i);
  __builtin_prefetch(first + count - 1);
}

/// Indices jump about in a slice, which the processor cannot foresee. So if a run will touch most cache lines of its
/// slice, they are fetched in order beforehand.
template <typename Run>
void prefetch_slice(const float *memory, const Run &run, plan::Indexing indexing) {
  const bool is_one_slice = run.offsets == nullptr && run.stride == 0 && indexing.stride == 1;
  if (is_one_slice && indexing.bound / 4 <= run.count) prefetch(memory + run.base, indexing.bound);
}

}  // namespace

void ViewWalk::Lines::resolve(float *memory, u32 height) {
  for (u32 line = 0; line < height; ++line) starts[line] = memory + addresses[line];
}

// All lines are asked for before any is needed, so that their cache misses overlap.
void ViewWalk::Lines::resolve(float *memory, const Strip &strip, const Grid &indices, plan::Indexing indexing) {
  constexpr u32 MOST_PREFETCHED = 256;  // The processor finds the rest of a long line by itself.
  for (u32 line = 0; line < strip.height; ++line) {
    const u32 index = plan::decode_index(indices.data[line * indices.pitch]);
    starts[line] = index < indexing.bound ? memory + (addresses[line] + index * indexing.stride) : nullptr;
    if (starts[line] != nullptr && step == 1) prefetch(starts[line], std::min(strip.width, MOST_PREFETCHED));
  }
}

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

bool ViewWalk::list_lines(const Strip &strip, Lines &lines) const {
  if (view_->rank == 0 || strip.height > MOST_LINES) return false;
  const plan::View::Axis *axes = view_->axes;
  const u32 reach = along_.count * (strip.width - 1);
  u32 coordinates[plan::View::MAX_RANK];
  u32 address = locate(strip.first, coordinates);
  lines.step = strip.width > 1 ? distance(address, along_.count * axes[along_.axis].stride) : 1;
  for (u32 line = 0;;) {
    if (coordinates[along_.axis] + reach >= axes[along_.axis].size) return false;
    lines.addresses[line] = address;
    if (++line == strip.height) return true;
    // The coordinates advance as an odometer does. Only a carry of more than 1 needs divisions.
    u32 axis = across_.axis;
    coordinates[axis] += across_.count;
    address += across_.count * axes[axis].stride;
    for (; coordinates[axis] == axes[axis].size; ++coordinates[++axis]) {
      coordinates[axis] = 0;
      address += axes[axis + 1].stride - axes[axis].size * axes[axis].stride;
    }
    if (coordinates[axis] > axes[axis].size) address = locate(strip.first + line * strip.pitch, coordinates);
  }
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

Grid ViewWalk::load(float *memory, const Strip &strip, const Grid &room) const {
  Lines lines;
  if (const auto grid = in_place(memory, strip)) {
    kernels_->copy(room, *grid, strip.width, strip.height);
  } else if (!list_lines(strip, lines) || (lines.step != 0 && lines.step != 1)) {
    load_runs(memory, strip, room);
  } else if (lines.step == 1) {
    lines.resolve(memory, strip.height);
    kernels_->gather_lines(room, lines.starts, strip.width, strip.height);
  } else {
    for (u32 line = 0; line < strip.height; ++line) room.data[line] = memory[lines.addresses[line]];
    return {room.data, 0, 1};
  }
  return room;
}

void ViewWalk::load_runs(float *memory, const Strip &strip, const Grid &to) const {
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
  if (Lines lines; list_lines(strip, lines) && lines.step == 1) {
    lines.resolve(memory, strip.height);
    return kernels_->scatter_lines(lines.starts, from, false, strip.width, strip.height);
  }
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
  if (Lines lines; list_lines(strip, lines) && lines.step == 0) {
    for (u32 line = 0; line < strip.height; ++line) room.data[line] = plan::encode_index(lines.addresses[line]);
    return {room.data, 0, 1};
  }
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

Grid ViewWalk::gather(plan::Type type, float *memory, const Strip &strip, const Grid &indices, plan::Indexing indexing,
                      const Grid &room) const {
  if (Lines lines; indices.step == 0 && !is_narrow(type) && list_lines(strip, lines) && lines.step == 1) {
    lines.resolve(memory, strip, indices, indexing);
    if (strip.height == 1 && lines.starts[0] != nullptr) return {lines.starts[0], 1, 0};
    kernels_->gather_lines(room, lines.starts, strip.width, strip.height);
    return room;
  }
  for_each_run(strip, [&](const Run run) {
    float *const to = subgrid(room, run.begin, run.line).data;
    const Grid codes = subgrid(indices, run.begin, run.line);
    const auto zero = [=](std::size_t i) { to[i] = 0; };
    if (!is_narrow(type)) {
      prefetch_slice(memory, run, indexing);
      const auto read = [=](std::size_t i, u32 address) { to[i] = memory[address]; };
      return for_each_index(run, codes, indexing, read, zero);
    }
    const u32 first = plan::decode_index(*codes.data);
    if (codes.step == 0 && run.offsets == nullptr && run.stride == 1 && first < indexing.bound) {
      return kernels_->widen({to, 1, 0}, {type, memory, run.base + first * indexing.stride, 0}, run.count, 1);
    }
    const auto widen = [=](std::size_t i, u32 address) { to[i] = plan::load(type, memory, address); };
    for_each_index(run, codes, indexing, widen, zero);
  });
  return room;
}

void ViewWalk::scatter(float *memory, const Strip &strip, const Grid &indices, const plan::Store &store,
                       const Grid &from) const {
  const bool may_take_lines = indices.step == 0 && !is_narrow(store.type) && store.op != plan::Op::MAX;
  if (Lines lines; may_take_lines && list_lines(strip, lines) && lines.step == 1) {
    lines.resolve(memory, strip, indices, store.indexing);
    return kernels_->scatter_lines(lines.starts, from, store.op == plan::Op::ADD, strip.width, strip.height);
  }
  for_each_run(strip, [&](const Run run) {
    const Grid part = subgrid(from, run.begin, run.line), codes = subgrid(indices, run.begin, run.line);
    const auto skip = [](std::size_t) {};
    if (store.op == plan::Op::COPY) {
      const auto write = [&](std::size_t i, u32 address) {
        plan::store(store.type, memory, address, part.data[i * part.step]);
      };
      return for_each_index(run, codes, store.indexing, write, skip);
    }
    prefetch_slice(memory, run, store.indexing);
    if (store.op == plan::Op::MAX) {
      const auto keep_larger = [=](std::size_t i, u32 address) {
        const float x = part.data[i * part.step];
        memory[address] = std::isnan(x) ? x : std::max(memory[address], x);
      };
      return for_each_index(run, codes, store.indexing, keep_larger, skip);
    }
    const auto add = [=](std::size_t i, u32 address) { memory[address] += part.data[i * part.step]; };
    for_each_index(run, codes, store.indexing, add, skip);
  });
}

}  // namespace primitiv::cpu
