// Builds small test problems for a product kernel, and checks or times the kernel on them.
#include "primitiv/devices/gpu/matmul/trial.h"

#include <chrono>
#include <cmath>
#include <limits>
#include <random>

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/gpu/matmul/source.h"

namespace primitiv::devices::gpu {
namespace {

using Form = plan::Product::Form;

// Lays the matrices of a batch one after another, and returns the floats that they take. The groups of a convolution
// and the matrices of a ragged product stay where they are.
std::size_t lay_out(const plan::Product &p, plan::Matrix &matrix, std::size_t floats) {
  if (p.groups() > 1 || p.is_ragged()) return floats + std::size_t{p.batches[1] - 1} * matrix.batch_strides[1];
  for (const int i : {0, 1}) {
    if (matrix.batch_strides[i] == 0) continue;
    floats = (floats + 7) / 8 * 8;
    matrix.batch_strides[i] = static_cast<u32>(floats);
    floats *= p.batches[i];
  }
  return floats;
}

// Ranges of nearly equal lengths, which end within vectors. For a check of results, the second is empty.
std::vector<u32> range_ends(const plan::Product &p, Trial::Data data) {
  const std::uint64_t side = p.form == Form::RAGGED_N ? p.n : p.k, groups = p.batches[1];
  std::vector<u32> ends(groups, static_cast<u32>(side));
  for (u32 i = 0; i + 1 < groups; ++i) ends[i] = static_cast<u32>(std::min(side, (side * (i + 1) / groups) | 1U));
  if (data == Trial::Data::EXACT && groups > 2) ends[1] = ends[0];
  return ends;
}

std::size_t batch_start(const plan::Product &p, const plan::Matrix &matrix, u32 batch) {
  return batch % p.batches[0] * matrix.batch_strides[0] + batch / p.batches[0] * matrix.batch_strides[1];
}

// With these offsets, operands of any sizes are no better aligned than those of `like`.
plan::ProductStep misaligned_step(const plan::Product &product, const plan::ProductStep &like, bool misaligns) {
  const Alignment aligned = alignment_of(like);
  plan::ProductStep step =
      !misaligns || aligned.across_groups
          ? plain_step(product)
          : plain_step(product, aligned.a % per_vector(like.a_type), aligned.b % per_vector(like.b_type));
  step.a_type = like.a_type;
  step.b_type = like.b_type;
  return step;
}

// Gives a convolution small windows, and sides that are at least what they were.
void shrink_windows(plan::Product &p, u32 unit, u32 odd, const Alignment &aligned) {
  const bool forward = p.form == Form::CONVOLUTION;
  u32 &patches = forward ? p.m : p.form == Form::PATCHES_AS_B ? p.n : p.k;
  u32 &taps = forward || p.form == Form::PATCHES_AS_B ? p.k : p.m;
  const bool splits = p.form == Form::PATCHES_AS_B ? aligned.b_splits_sectors : aligned.a_splits_sectors;
  const bool has_depth = p.has_depth();
  if (p.has_planar_images() && aligned.a > 1) {
    p.windows[0] = {unit, unit, 1, 0, 1, 1};
    p.windows[1] = {5, 5, 1, 0, 1, 1};
    if (has_depth) p.windows[2] = {2, 2, 1, 0, 1, 1};
  } else {
    p.windows[0] = {2 * unit - 1, forward ? unit + odd : unit, 3, -1, 2, 1};
    p.windows[1] = {4, 5, 2, 1, 1, -2};
    if (has_depth) p.windows[2] = {4, 3, 3, -1, 2, 1};
    taps = round_up(taps, 12 * unit) + 6 * (p.form == Form::KERNEL_GRADIENT ? odd : splits ? unit : 0);
  }
  patches = round_up(patches, p.pixels());
  // With a single channel, only more taps make k long enough to be split.
  if (aligned.across_groups && p.form == Form::PATCHES_AS_B) p.windows[1].taps *= divide_up(taps, p.taps());
  p.channels = aligned.across_groups ? 1 : taps / (p.windows[0].taps * p.windows[1].taps);
  taps = p.channels * p.taps();
}

// Gives an example's groups, or the matrices of its ranges, their places.
void place_groups(plan::Product &p, bool across_groups) {
  const auto size_of = [](const plan::Matrix &matrix, u32 rows, u32 columns) {
    return matrix.leading * (matrix.transposed != 0 ? rows : columns);
  };
  p.a.batch_strides[1] = p.form == Form::RAGGED_K ? 0 : size_of(p.a, p.m, p.k);
  p.b.batch_strides[1] = p.is_ragged() ? 0 : size_of(p.b, p.k, p.n);
  if (p.has_planar_images()) p.a.batch_strides[1] = p.channels * p.input_pixels();
  if (p.form == Form::KERNEL_GRADIENT) p.b.batch_strides[1] = p.n * p.pixels();
  if (p.form == Form::PATCHES_AS_A) p.a.batch_strides[1] = p.channels;
  if (p.form == Form::PATCHES_AS_B) p.b.batch_strides[1] = p.channels;
  if (!across_groups) return;
  (p.form == Form::PATCHES_AS_B ? p.m : p.n) = 1;
  p.a.leading = p.b.leading = p.groups();
  p.a.batch_strides[1] = p.b.batch_strides[1] = 1;
}

}  // namespace

plan::Product matrix_product(u32 m, u32 n, u32 k, bool transpose_a, bool transpose_b) {
  plan::Product p{};
  p.m = m;
  p.n = n;
  p.k = k;
  p.batches[0] = p.batches[1] = 1;
  p.a = {u32{transpose_a}, transpose_a ? k : m, {}};
  p.b = {u32{transpose_b}, transpose_b ? n : k, {}};
  return p;
}

plan::ProductStep plain_step(const plan::Product &product, u32 a_offset, u32 b_offset) {
  plan::ProductStep step{};
  step.product = product;
  step.a = {1, a_offset};
  step.b = {2, b_offset};
  step.epilogue.size = product.m * product.n * product.batch_count();
  step.epilogue.terms.push_back({plan::Term::Kind::PRODUCT});
  step.epilogue.stores.push_back({0, 3, plan::View::dense(step.epilogue.size)});
  step.epilogue.phases.push_back({{}, {}, {0}, {0}, {}});
  if (product.is_ragged()) step.offsets = plan::Array{4, 0, product.batches[1]};
  return step;
}

plan::ProductStep small_example(const plan::ProductStep &step, const Setting &setting) {
  Tile tile = setting.tile;
  const Alignment aligned = alignment_of(step);
  const u32 odd = aligned.result || step.product.form == Form::TRANSPOSED ? 0 : 1;
  plan::Product p = step.product;
  p.batches[1] = aligned.across_groups ? 8 : p.is_ragged() || p.groups() > 1 ? 3 : 1;
  p.batches[0] = 1;
  const u32 unit = std::max(per_vector(step.a_type), per_vector(step.b_type));
  // The sides must be aligned as well as the step's are, even where a tile is smaller than a vector.
  if (tile.is_direct()) {
    tile.k *= tile.slices;
    for (u32 *side : {&tile.m, &tile.n, &tile.k}) *side = round_up(*side, unit);
  }
  p.m = tile.m + 3 * unit + odd;
  // Hopper's kernel also handles lines that end within a vector, so the example has such lines.
  const u32 ragged = tile.is_wgmma() ? 3 : 0;
  // The kernel that reduces the splits may read the result four floats at a time, even if its columns have an odd
  // length.
  p.n = odd > 0 ? round_up(tile.n + unit + ragged, 4U) : tile.n + unit + ragged;
  p.k = tile.k * tile.stages * (setting.splits > 1 ? 2 : 1) + unit + ragged;
  if (p.form == Form::RAGGED_N) p.n += 2 * tile.n;
  // TMA reads the matrices of the ranges as one, which needs whole tiles of k.
  if (p.form == Form::RAGGED_N && tile.uses_tma()) p.k = round_up(p.k, tile.k);
  if (p.has_images()) shrink_windows(p, unit, odd, aligned);
  p.a.leading = round_up(p.a.transposed != 0 ? p.k : p.m, 2 * unit) + (aligned.a_splits_sectors ? 1 : 2) * unit;
  p.b.leading = round_up(p.b.transposed != 0 ? p.n : p.k, 2 * unit) + (aligned.b_splits_sectors ? 3 : 4) * unit;
  if (p.batches[1] > 1) place_groups(p, aligned.across_groups);
  return misaligned_step(p, step, !tile.is_wgmma());
}

Trial::Trial(Queue &queue, const plan::ProductStep &step, Data data)
    : queue_(queue), step_(misaligned_step(step.product, step, !alignment_of(step).lines)), product_(step_.product) {
  plan::Product &p = step_.product;
  a_.resize(step_.a.offset + lay_out(p, p.a, p.a_extent()));
  b_.resize(step_.b.offset + lay_out(p, p.b, p.b_extent()));

  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): trials repeat exactly.
  for (const int i : {0, 1}) {
    std::vector<float> &values = i == 0 ? a_ : b_;
    for (float &value : values) {
      value = data == Data::EXACT ? static_cast<float>(random() % 5) - 2 : static_cast<float>(random()) * 0x1p-30F - 1;
    }
    const plan::Type type = i == 0 ? step.a_type : step.b_type;
    std::vector<float> cells(cells_for(type, values.size()));
    narrow(type, values, cells.data());
    widen(type, cells.data(), 0, values);
    queue.upload(queue.reserve(memory_[i], cells.size()), 0, std::as_bytes(std::span(cells)));
  }
  queue.reserve(memory_[2], step_.epilogue.size);
  if (!p.is_ragged()) return;
  ends_ = range_ends(p, data);
  std::vector<float> codes(ends_.size());
  std::ranges::transform(ends_, codes.begin(), plan::encode_index);
  queue.upload(queue.reserve(memory_[3], codes.size()), 0, std::as_bytes(std::span(codes)));
}

bool Trial::has_column(u32 j, u32 batch) const {
  return product_.form != Form::RAGGED_N || (j < ends_[batch] && (batch == 0 || j >= ends_[batch - 1]));
}

bool Trial::has_term(u32 k, u32 batch) const {
  return product_.form != Form::RAGGED_K || (k < ends_[batch] && (batch == 0 || k >= ends_[batch - 1]));
}

double Trial::a_at(u32 i, u32 k, u32 batch) const {
  const std::optional<std::size_t> address = product_.a_address(i, k);
  return address ? a_[step_.a.offset + batch_start(product_, product_.a, batch) + *address] : 0;
}

double Trial::b_at(u32 k, u32 j, u32 batch) const {
  const std::optional<std::size_t> address = product_.b_address(k, j);
  return address && has_term(k, batch) ? b_[step_.b.offset + batch_start(product_, product_.b, batch) + *address] : 0;
}

void Trial::run(const ProductLaunch &launch, std::size_t count) {
  const plan::Region slots[] = {{}, {memory_[0].get()}, {memory_[1].get()}, {memory_[2].get()}, {memory_[3].get()}};
  for (std::size_t i = 0; i < count; ++i) launch.enqueue(queue_, slots, {});
  queue_.finish();
}

ProductLaunch Trial::launch_for(const Setting &setting) {
  ProductLaunch launch = queue_.compiler.with_built_kernels([&] { return ProductLaunch(queue_, {&step_}, setting); });
  PRIMITIV_REQUIRE(launch.obstacle().empty(), "{}", launch.obstacle());
  return launch;
}

std::vector<float> Trial::result(const ProductLaunch &launch) {
  std::vector<float> c(step_.epilogue.size, std::numeric_limits<float>::quiet_NaN());
  queue_.upload(*memory_[2], 0, std::as_bytes(std::span(c)));
  run(launch, 1);
  queue_.download(*memory_[2], 0, c);
  return c;
}

// Freivalds's test: C r = A (B r) for random weights r. All numbers are integers that a double holds.
bool Trial::is_correct(const ProductLaunch &launch) {
  const plan::Product &p = product_;
  const std::vector<float> c = result(launch);
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (u32 batch = 0; batch < p.batches[0] * p.batches[1]; ++batch) {
    std::vector<double> weighted_b(p.k), difference(p.m);
    for (u32 j = 0; j < p.n; ++j) {
      if (!has_column(j, batch)) continue;
      const auto weight = static_cast<double>(random() % 4096 + 1);
      for (u32 k = 0; k < p.k; ++k) weighted_b[k] += b_at(k, j, batch) * weight;
      for (u32 i = 0; i < p.m; ++i) difference[i] += c[p.position(i, j, batch)] * weight;
    }
    for (u32 k = 0; k < p.k; ++k) {
      for (u32 i = 0; i < p.m; ++i) difference[i] -= a_at(i, k, batch) * weighted_b[k];
    }
    if (std::any_of(difference.begin(), difference.end(), [](double x) { return x != 0; })) return false;
  }
  return true;
}

bool Trial::is_correct_without_epilogue(const ProductLaunch &launch) {
  const ProductLaunch without_epilogue = launch.without_epilogue(step_);
  queue_.reserve(memory_[2], std::size_t{step_.epilogue.size} * without_epilogue.setting().splits);
  return is_correct(without_epilogue);
}

double Trial::microseconds(const Setting &setting, double seconds) {
  const ProductLaunch launch = launch_for(setting);
  const auto mean_seconds = [&](std::size_t count) {
    const auto start = std::chrono::steady_clock::now();
    run(launch, count);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(count);
  };
  run(launch, 1);
  return 1e6 * mean_seconds(static_cast<std::size_t>(seconds / mean_seconds(2)) + 1);
}

double Trial::error(const Setting &setting) {
  const plan::Product &p = product_;
  const std::vector<float> c = result(launch_for(setting));
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  double errors = 0, values = 0;
  for (int sample = 0; sample < 1000; ++sample) {
    const auto draw = [&](u32 bound) { return static_cast<u32>(random() % bound); };
    const u32 i = draw(p.m), j = draw(p.n), batch = draw(p.batches[0] * p.batches[1]);
    if (!has_column(j, batch)) continue;
    double exact = 0;
    for (u32 k = 0; k < p.k; ++k) exact += a_at(i, k, batch) * b_at(k, j, batch);
    errors += std::pow(c[p.position(i, j, batch)] - exact, 2);
    values += exact * exact;
  }
  return std::sqrt(errors / values);
}

}  // namespace primitiv::devices::gpu
