// Works out the bounds of each kind of access: views, indexed views, matrices, images and whole arrays.
#include "primitiv/plan/footprint.h"

#include <cstdlib>

namespace primitiv::plan {
namespace {

using i64 = std::int64_t;

/// The signed meaning of a stride, which is stored modulo 2^32.
i64 distance(u32 offset, u32 stride) { return i64{static_cast<u32>(offset + stride)} - offset; }

/// The bounds of the elements that lie along some axes from an offset.
class Extent {
 public:
  explicit Extent(u32 offset, std::size_t consecutive = 1)
      : offset_(offset), begin_(offset), end_(begin_ + static_cast<i64>(consecutive)) {}

  Extent &along(u32 size, u32 stride) {
    const i64 reach = distance(offset_, stride) * (i64{size} - 1);
    (reach < 0 ? begin_ : end_) += reach;
    return *this;
  }

  ByteRange bytes(u32 slot, Type type) const {
    const auto element = static_cast<i64>(bytes_of(type));
    return {slot, begin_ * element, end_ * element};
  }

 private:
  u32 offset_;
  i64 begin_, end_;
};

/// For a term or a store.
ByteRange bounds_of(const auto &access, bool is_indexed) {
  Extent extent(access.view.offset);
  for (const auto [size, stride] : std::span(access.view.axes, access.view.rank)) extent.along(size, stride);
  if (is_indexed) extent.along(access.indexing.bound, access.indexing.stride);
  return extent.bytes(access.slot, access.type);
}

Access access_to(const Array &array) { return {Extent(array.offset, array.size).bytes(array.slot, array.type)}; }

void add_loop(Footprint &footprint, const Loop &loop) {
  for (const Term &term : loop.terms) {
    const bool gathers = term.kind == Term::Kind::GATHER;
    if (gathers || term.kind == Term::Kind::LOAD) footprint.reads.push_back({bounds_of(term, gathers), &term});
  }
  for (const Store &store : loop.stores) {
    footprint.writes.push_back({bounds_of(store, store.index != NONE), nullptr, &store});
  }
}

/// The elements that one matrix, or one batch of images, of A and of B spans.
std::pair<std::size_t, std::size_t> operand_extents(const Product &p) {
  if (!p.is_depthwise()) return {p.a_extent(), p.b_extent()};
  const std::size_t images = (p.form == Product::Form::DEPTHWISE ? p.m : p.k) / p.pixels();
  return {images * p.channels * p.windows[0].input * p.windows[1].input, std::size_t{p.channels} * p.k};
}

void add_product(Footprint &footprint, const ProductStep &step) {
  const Product &p = step.product;
  const auto add = [&](Address address, Type type, const Matrix &matrix, std::size_t elements) {
    Extent extent(address.offset, elements);
    for (const int i : {0, 1}) extent.along(p.batches[i], matrix.batch_strides[i]);
    footprint.reads.push_back({extent.bytes(address.slot, type)});
  };
  const auto [a_elements, b_elements] = operand_extents(p);
  add(step.a, step.a_type, p.a, a_elements);
  add(step.b, step.b_type, p.b, b_elements);
  if (step.offsets) footprint.reads.push_back(access_to(*step.offsets));
  add_loop(footprint, step.epilogue);
}

}  // namespace

Footprint footprint_of(const Step &step) {
  Footprint footprint;
  step.visit([&](const Loop &loop) { add_loop(footprint, loop); },
             [&](const ProductStep &product) { add_product(footprint, product); },
             [&](const AttentionStep &attention) {
               for (const auto &operand : attention.operands) footprint.reads.push_back(access_to(operand.array));
               footprint.writes.push_back(access_to(attention.result));
             },
             [&](const SortStep &sort) {
               footprint.reads.push_back(access_to(sort.input));
               footprint.writes.push_back(access_to(sort.result));
             });
  return footprint;
}

std::vector<ByteRange> written_ranges(const Access &write, std::size_t max_ranges) {
  if (write.store == nullptr || write.store->index != NONE) return {write.bounds};
  // The order and the directions of the axes do not change which elements are written.
  const View &view = write.store->view;
  const auto element = static_cast<i64>(bytes_of(write.store->type));
  std::vector<std::pair<i64, u32>> axes;  // The stride in bytes, and the size.
  for (const auto [size, stride] : std::span(view.axes, view.rank)) {
    axes.emplace_back(std::abs(distance(view.offset, stride)) * element, size);
  }
  std::ranges::sort(axes);
  std::vector<ByteRange> ranges{{write.bounds.slot, write.bounds.begin, write.bounds.begin + element}};
  for (const auto &[stride, size] : axes) {
    const std::size_t count = ranges.size();
    if (count == 1 && stride == ranges[0].end - ranges[0].begin) {
      ranges[0].end = ranges[0].begin + stride * size;
      continue;
    }
    for (std::size_t i = count; i < std::min(count * size, max_ranges); ++i) {
      const ByteRange before = ranges[i - count];
      ranges.push_back({before.slot, before.begin + stride, before.end + stride});
    }
  }
  return ranges;
}

}  // namespace primitiv::plan
