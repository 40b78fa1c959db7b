// Requests the kernels of a product, and fills in their arguments for each run.
#include "primitiv/devices/gpu/matmul/launch.h"

#include <bit>

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"
#include "primitiv/devices/gpu/matmul/source.h"

namespace primitiv::devices::gpu {
namespace {

using Method = Tile::Method;

// A watchdog may kill a kernel that runs for seconds. This many multiplications take 0.2 s at half the peak of 64
// lanes.
constexpr double MAX_MULTIPLICATIONS_PER_UNIT_AND_MEGAHERTZ = 0.2e6 * 32;
constexpr u32 MIN_ROUNDS = 4;

std::size_t most_groups(const Hardware &hardware, const Tile &tile, u32 k_per_split) {
  if (hardware.serial) return ~std::size_t{0};
  const double each =
      static_cast<double>(tile.m) * tile.n * tile.per_group() * k_per_split / (tile.is_tensor() ? tile.efficiency : 1);
  const double rounds = MAX_MULTIPLICATIONS_PER_UNIT_AND_MEGAHERTZ * hardware.megahertz / each / tile.resident;
  return std::max<std::size_t>(static_cast<std::size_t>(rounds), MIN_ROUNDS) * tile.resident * hardware.units;
}

std::optional<plan::Address> plain_result_of(const plan::Loop &loop) {
  if (loop.stores.size() != 1) return {};
  const plan::Store &store = loop.stores[0];
  if (loop.terms[store.term].kind != plan::Term::Kind::PRODUCT || loop.scatters() || !store.view.is_contiguous())
    return {};
  return plan::Address{store.slot, store.view.offset};
}

/// The region's offset counts elements of `type`, not cells.
plan::Region locate(plan::Address address, std::span<const plan::Region> slots, plan::Type type = plan::Type::F32) {
  return {slots[address.slot].buffer, slots[address.slot].offset * per_cell(type) + address.offset};
}

// A side is ragged if more than an eighth of what its tiles cover lies past its edge.
std::string edge_macros(const plan::Product &product, const Tile &tile) {
  if (!tile.is_wgmma() || tile.uses_tma()) return "";
  const auto is_ragged = [](u32 side, u32 unit) { return (unit - 1 - (side - 1) % unit) * 7 > side; };
  return fmt::format("#define a_IS_RAGGED {:d}\n#define b_IS_RAGGED {:d}\n", is_ragged(product.m, tile.m),
                     is_ragged(product.n, tile.n));
}

std::string operand_macros(std::size_t steps) {
  std::string parameters, choices;
  for (std::size_t step = 1; step < steps; ++step) {
    parameters += fmt::format(" OPERANDS_OF({})", step);
    choices += fmt::format(" CHOOSE_IF({})", step);
  }
  return fmt::format("#define OTHER_OPERANDS{}\n#define CHOOSE_OPERANDS{}\n", parameters, choices);
}

plan::Product batched_product(const ProductSteps &steps) {
  plan::Product product = steps[0]->product;
  if (steps.size() == 1) return product;
  product.batches[0] = static_cast<u32>(steps.size());
  product.a.batch_strides[0] = product.b.batch_strides[0] = 0;
  return product;
}

}  // namespace

plan::ProductStep as_batch(const ProductSteps &steps) {
  plan::ProductStep step = *steps[0];
  step.product = batched_product(steps);
  return step;
}

ProductLaunch::ProductLaunch(Queue &queue, const ProductSteps &steps, const Setting &setting,
                             const plan::Loop *prologue)
    : product_(batched_product(steps)),
      a_type_(steps[0]->a_type),
      b_type_(steps[0]->b_type),
      ends_(steps[0]->offsets),
      setting_(setting),
      epilogue_(epilogue_source(steps, queue.hardware.target(), prologue)),
      units_(queue.hardware.units) {
  PRIMITIV_REQUIRE((setting.splits - 1) * setting.k_per_split(product_.k) < product_.k,
                   "{}: the setting '{}' leaves a split of k = {} empty", queue.hardware.api, setting.name(),
                   product_.k);
  for (const plan::ProductStep *each : steps) operands_.emplace_back(each->a, each->b);
  finish_vector_ = steps[0]->epilogue.size % 4 == 0 && !queue.hardware.serial ? 4 : 1;
  if (setting.tile.method == Method::CLBLAST) {
    plain_result_ = plain_result_of(steps[0]->epilogue);
  } else {
    request_product(queue, steps);
  }
  if (kernel_ ? setting.split_k_mode == SplitKMode::PARALLEL : !plain_result_) request_finish(queue);
  std::string().swap(epilogue_.text);
}

void ProductLaunch::request_product(Queue &queue, const ProductSteps &steps) {
  const Tile &tile = setting_.tile;
  const u32 registers = queue.hardware.ptx ? tile.registers() : 0;
  const std::string head = product_macros(queue.hardware, *steps[0], setting_) + operand_macros(steps.size()) +
                           edge_macros(product_, tile) +
                           (setting_.split_k_mode == SplitKMode::PARALLEL ? "" : epilogue_.text);
  kernel_ = queue.compiler.kernel(std::to_string(registers) + head, [&] {
    // These two kernels declare their few cells themselves.
    const u32 local_bytes = tile.method == Method::GEMV || tile.is_direct() ? 0 : tile.local_floats() * sizeof(float);
    return KernelSource{"product", head + product_body(tile), registers, local_bytes};
  });
  geometry_ = geometry_of(product_, tile.m, tile.n, setting_.splits, setting_.k_per_split(product_.k));
  // A large matrix would push its own prefetched lines out of the cache before they are read.
  geometry_.prefetches = !has_large_matrix(product_);
  geometry_.a_is_input = std::ranges::all_of(steps, &plan::ProductStep::a_is_input);
}

void ProductLaunch::request_finish(Queue &queue) {
  for (finish_items_ = std::min(queue.hardware.target().group_size, 128U);; finish_items_ /= 2) {
    PRIMITIV_REQUIRE(finish_items_ > 0, "{}: a product's epilogue does not fit {}", queue.hardware.api,
                     queue.hardware.name);
    const std::string head =
        fmt::format("#define ITEMS {}\n#define RESULT_VECTOR {}\n{}", finish_items_, finish_vector_, epilogue_.text);
    finish_ = queue.compiler.kernel(head, [&] {
      return KernelSource{"finish_product",
                          fmt::format("{}{}{}{}", head, kernel_file("matmul/common.cl"),
                                      kernel_file("matmul/parameters.cl"), kernel_file("matmul/split_k_reduce.cl"))};
    });
    PRIMITIV_REQUIRE(finish_->failure.empty(), "{}", finish_->failure);
    if (finish_->largest_group >= finish_items_) return;
  }
}

std::string ProductLaunch::obstacle() const {
  if (kernel_ == nullptr) return "";
  return kernel_->failure.empty() && kernel_->largest_group < setting_.tile.items() ? "its kernel does not fit"
                                                                                    : kernel_->failure;
}

ProductLaunch ProductLaunch::without_epilogue(const plan::ProductStep &plain) const {
  ProductLaunch twin = *this;
  twin.product_ = plain.product;
  std::ranges::fill(twin.operands_, std::pair(plain.a, plain.b));
  twin.ends_ = plain.offsets;
  twin.setting_.splits = std::min(setting_.splits, 2U);
  twin.geometry_ = geometry_of(twin.product_, setting_.tile.m, setting_.tile.n, twin.setting_.splits,
                               twin.setting_.k_per_split(twin.product_.k));
  twin.units_ = 1;
  twin.plain_result_ = plain_result_of(plain.epilogue);
  if (kernel_ == nullptr) twin.finish_ = nullptr;
  return twin;
}

void ProductLaunch::add_epilogue(Arguments &list, Slots slots, std::span<const u32> arguments) const {
  if (plain_result_) {
    for (std::size_t i = 0; i < epilogue_.buffers.size(); ++i) list.add(NO_BUFFER);
    list.append(epilogue_.scalars.size() * sizeof(u32));
  } else {
    add_buffers(list, epilogue_, slots);
    add_scalars(list, epilogue_, slots, arguments);
  }
}

u32 ProductLaunch::enqueue(Queue &queue, Slots slots, std::span<const u32> arguments) const {
  const u32 size = product_.m * product_.n * product_.batch_count(), splits = setting_.splits;
  void *partials = plain_result_           ? Memory::of(slots[plain_result_->slot]).buffer()
                   : finish_ || splits > 1 ? queue.workspace(std::size_t{size} * splits).buffer()
                                           : NO_BUFFER;
  const auto at = [&](plan::Address address) {
    return Memory::of(slots[address.slot]).at(locate(address, slots).offset);
  };
  const u32 launches = kernel_ ? enqueue_product(queue, partials, slots, arguments)
                               : queue.multiply(product_, at(operands_[0].first), at(operands_[0].second),
                                                finish_ ? Location{partials} : at(*plain_result_));
  if (!finish_) return launches;

  // A work-item adds eight splits at once. Several work-items share one sum as long as the device has room for them.
  const u32 sums = size / finish_vector_, room = queue.hardware.target().resident_items / sums;
  const u32 sharers = std::bit_floor(std::clamp(std::min(room, splits / 4), 1U, std::max(1U, finish_items_ / 4)));
  Arguments list;
  list.add(partials);
  for (const u32 number : {size, splits, sharers}) list.add(number);
  add_epilogue(list, slots, arguments);
  queue.launch({finish_, std::move(list), divide_up(sums, finish_items_ / sharers), finish_items_});
  return launches + 1;
}

void ProductLaunch::add_tensor_maps(Arguments &list, Queue &queue, plan::Region a, plan::Region b) const {
  const auto map = [&](plan::Region start, plan::Type type, u32 outer, u32 leading, bool along_k, u32 matrices) {
    const Location location{Memory::of(start).buffer(), std::size_t{start.offset} * bytes_of(type)};
    const u32 length = along_k ? product_.k : outer, count = along_k ? outer : product_.k;
    return queue.driver->map_matrix({location, type, length, count * matrices, leading});
  };
  const plan::Product &p = product_;
  const u32 stacked = p.form == plan::Product::Form::RAGGED_N ? p.batches[1] : 1;
  const std::optional<TensorMap> a_map = map(a, a_type_, p.m, p.a.leading, p.a.transposed != 0, stacked);
  const std::optional<TensorMap> b_map = map(b, b_type_, p.n, p.b.leading, p.b.transposed == 0, 1);
  if (a_map && b_map) {
    list.add(*a_map);
    list.add(*b_map);
  } else {
    list.add(queue.tensor_maps().buffer());
  }
}

u32 ProductLaunch::enqueue_product(Queue &queue, void *partials, Slots slots, std::span<const u32> arguments) const {
  const plan::Region a = locate(operands_[0].first, slots, a_type_), b = locate(operands_[0].second, slots, b_type_);
  Geometry geometry = geometry_;
  geometry.a.offset = a.offset;
  geometry.b.offset = b.offset;
  if (ends_) geometry.ends = locate(ends_->address(), slots).offset;
  const std::size_t tiles = setting_.tile.count(product_), groups = setting_.groups(product_);
  const std::size_t stretch = std::min(groups, most_groups(queue.hardware, setting_.tile, geometry.k_per_split));
  u32 launches = 0;
  for (std::size_t first = 0; first < groups; first += stretch, ++launches) {
    Arguments list;
    std::size_t count = std::min(stretch, groups - first);
    if (setting_.tile.uses_tma()) {
      add_tensor_maps(list, queue, a, b);
      list.add(static_cast<u32>(first + count));
      count = std::min<std::size_t>(count, units_);
    }
    for (const plan::Region &operand : {a, b}) list.add(Memory::of(operand).buffer());
    for (const auto &[a_address, b_address] : std::span(operands_).subspan(1)) {
      const plan::Region other_a = locate(a_address, slots, a_type_), other_b = locate(b_address, slots, b_type_);
      list.add(other_a.buffer != a.buffer ? Memory::of(other_a).buffer() : NO_BUFFER);
      list.add(other_b.buffer != b.buffer ? Memory::of(other_b).buffer() : NO_BUFFER);
      list.add(std::array{other_a.offset, other_b.offset});
    }
    if (ends_) list.add(Memory::of(slots[ends_->slot]).buffer());
    list.add(partials);
    list.add(setting_.split_k_mode == SplitKMode::FIXUP ? queue.counters(tiles).buffer() : NO_BUFFER);
    geometry.first_group = static_cast<u32>(first);
    list.add(geometry);
    if (!finish_) add_epilogue(list, slots, arguments);
    queue.launch({kernel_, std::move(list), count, setting_.tile.items()});
  }
  return launches;
}

}  // namespace primitiv::devices::gpu
