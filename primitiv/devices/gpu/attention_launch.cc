// Picks the kernels of an attention step, and fills in their arguments for each run.
#include "primitiv/devices/gpu/attention_launch.h"

#include <algorithm>
#include <bit>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"

namespace primitiv::devices::gpu {
namespace {

using plan::Attention;
using plan::i32;
using Part = AttentionKernel::Part;

/// Keys are split only if there are enough to repay a second launch, and each part gets enough to repay its group.
constexpr u32 MIN_SPLIT_KEYS = 512, MIN_PART_KEYS = 128;
constexpr std::size_t KEPT_ANSWERS = 4096;

// Mirrors the structure in kernels/attention/tiles.cl.
struct Sizes {
  i32 own_count, other_count, low, high;
  u32 heads, sharers, batch, blocks, blocks_are_inner, parts;
  u32 scale, keep, draw[plan::DRAW_ARGUMENTS];
  Attention::Array q, k, v, mask, bias, y, gy, gq, gk, gv, gbias;
  u32 moments, statistics;
};

/// The parts of the keys that give each unit about two groups.
u32 parts_for(const Hardware &hardware, const Attention &a, const AttentionKernel &kernel) {
  if (kernel.part != Part::FORWARD || a.most_keys < MIN_SPLIT_KEYS) return 1;
  const std::uint64_t groups = std::uint64_t{divide_up(a.queries, kernel.rows)} * a.heads * a.batch * kernel.slices;
  const auto parts =
      static_cast<u32>(std::min<std::uint64_t>(2 * hardware.units / groups, a.most_keys / MIN_PART_KEYS));
  return parts < 3 ? 1 : parts;
}

void set_sweep(Sizes &sizes, const Attention &a, u32 keys, const AttentionKernel &kernel) {
  const auto shift = static_cast<i32>(keys - a.queries);
  const i32 low = shift - static_cast<i32>(a.before), high = shift + static_cast<i32>(a.after);
  const bool owns_keys = kernel.part == Part::KEY_GRADIENT;
  sizes.own_count = static_cast<i32>(owns_keys ? keys : a.queries);
  sizes.other_count = static_cast<i32>(owns_keys ? a.queries : keys);
  sizes.low = owns_keys ? -high : low;
  sizes.high = owns_keys ? -low : high;
  sizes.blocks = divide_up(owns_keys ? keys : a.queries, kernel.rows);
}

}  // namespace

bool has_attention_kernels(const Hardware &hardware, const Attention &attention) {
  return !attention_kernels(hardware, attention, Part::KEY_GRADIENT).empty();
}

AttentionPasses::AttentionPasses(Queue &queue, const Attention &attention) {
  request(queue, attention, attention.is_gradient ? Part::QUERY_GRADIENT : Part::FORWARD);
  if (attention.is_gradient && failure.empty()) request(queue, attention, Part::KEY_GRADIENT);
}

void AttentionPasses::request(Queue &queue, const Attention &attention, Part part) {
  const Hardware &hardware = queue.hardware;
  const auto pass_for = [&](const AttentionKernel &form, KeySplit split) {
    const std::string macros = attention_macros(hardware, attention, form, split);
    const auto source = [&] {
      const u32 local_bytes = split == KeySplit::JOIN ? 0 : form.local_bytes;
      return KernelSource{"attend", macros + attention_body(hardware, form), form.registers, local_bytes};
    };
    return Pass{form, split, queue.compiler.kernel(macros, source)};
  };
  const auto fits = [](const Pass &pass) { return pass.kernel->largest_group >= pass.form.items(); };
  failure = "it does not fit";
  for (const AttentionKernel &form : attention_kernels(hardware, attention, part)) {
    key_parts = parts_for(hardware, attention, form);
    std::vector<Pass> passes{pass_for(form, key_parts > 1 ? KeySplit::PARTS : KeySplit::NONE)};
    if (key_parts > 1) passes.push_back(pass_for(form, KeySplit::JOIN));
    const auto unfit = std::ranges::find_if_not(passes, fits);
    if (unfit == passes.end()) {
      list.insert(list.end(), passes.begin(), passes.end());
      failure.clear();
      return;
    }
    failure = unfit->kernel->failure.empty() ? "it does not fit" : unfit->kernel->failure;
    if (!std::exchange(unfit->kernel->was_reported, true))
      PRIMITIV_LOG(WARN, "attention on {} avoids a kernel: {}", hardware.name, failure);
  }
}

bool AttentionSupport::can_run(const Attention &attention) {
  static_assert(std::has_unique_object_representations_v<Attention>);
  std::string key(reinterpret_cast<const char *>(&attention), sizeof attention);
  const std::lock_guard lock(mutex_);
  if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
  if (answers_.size() >= KEPT_ANSWERS) answers_.clear();
  const auto has_passes = [&] { return AttentionPasses(queue_, attention).failure.empty(); };
  const bool answer =
      has_attention_kernels(queue_.hardware, attention) && queue_.compiler.with_built_kernels(has_passes);
  return answers_[std::move(key)] = answer;
}

AttentionLaunch::AttentionLaunch(Queue &queue, const plan::AttentionStep &step)
    : step_(step), passes_(queue, step_.sizes) {
  PRIMITIV_REQUIRE(passes_.failure.empty(), "{}: no kernel computes attention on {}: {}", queue.hardware.api,
                   queue.hardware.name, passes_.failure);
}

u32 AttentionLaunch::enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const {
  const Attention &a = step_.sizes;
  const u32 parts = passes_.key_parts;
  const std::span<const u32> own_arguments = arguments.subspan(step_.argument, Attention::ARGUMENTS);
  const auto start_of = [&](plan::Address address, plan::Type type) {
    return slots[address.slot].offset * per_cell(type) + address.offset;
  };
  const auto operand = [&](Attention::Operand which, Attention::Strides strides) {
    const bool is_float = which == Attention::MASK || which == Attention::BIAS;
    return Attention::Array{start_of(step_.operands[which].address(), is_float ? plan::Type::F32 : a.type), strides};
  };
  const u32 result = start_of(step_.result.address(), a.type),
            y = a.is_gradient ? start_of(step_.operands[Attention::Y].address(), a.type) : result;
  const Attention::Layout layout = a.is_gradient ? a.gradient_layout() : a.forward_layout();
  const auto stored = [&](Attention::Array array) { return Attention::Array{result + array.offset, array.strides}; };
  Sizes sizes{};
  sizes.heads = a.heads;
  sizes.sharers = a.heads / a.key_heads;
  sizes.batch = a.batch;
  // If all groups loop over equally many tiles, those that read the same tiles should run together.
  sizes.blocks_are_inner = a.before == a.after || a.before != Attention::UNLIMITED ? 1 : 0;
  sizes.parts = parts;
  sizes.scale = own_arguments[Attention::SCALE];
  sizes.keep = own_arguments[Attention::KEEP];
  std::ranges::copy(own_arguments.subspan(Attention::DRAW), sizes.draw);
  sizes.q = operand(Attention::Q, a.q);
  sizes.k = operand(Attention::K, a.k);
  sizes.v = operand(Attention::V, a.v);
  sizes.mask = operand(Attention::MASK, a.mask);
  sizes.bias = operand(Attention::BIAS, a.bias);
  sizes.y = {y, layout.y.strides};
  sizes.gy = operand(Attention::GY, a.gy);
  sizes.gq = stored(layout.gq);
  sizes.gk = stored(layout.gk);
  sizes.gv = stored(layout.gv);
  sizes.gbias = stored(layout.gbias);
  sizes.moments = y + layout.moments;
  sizes.statistics = result + layout.statistics;

  const std::size_t rows = std::size_t{a.queries} * a.heads * a.batch;
  void *partials = parts > 1 ? queue.workspace(rows * parts * (a.value_width + 2)).buffer() : NO_BUFFER;
  const bool is_read[] = {true, true, true, a.has_mask, a.has_bias, a.is_gradient, a.is_gradient};
  for (const auto &[form, split, kernel] : passes_.list) {
    set_sweep(sizes, a, own_arguments[Attention::KEYS], form);
    Arguments list;
    for (u32 i = 0; i < Attention::OPERANDS; ++i)
      list.add(is_read[i] ? Memory::of(slots[step_.operands[i].array.slot]).buffer() : NO_BUFFER);
    list.add(Memory::of(slots[step_.result.slot]).buffer());
    list.add(partials);
    list.add(sizes);
    const std::size_t heads = form.part == Part::KEY_GRADIENT ? a.key_heads : a.heads;
    const std::size_t groups = split == KeySplit::JOIN ? divide_up(rows * a.value_width / 2, form.items())
                                                       : heads * a.batch * sizes.blocks * form.slices * parts;
    queue.launch({kernel, std::move(list), groups, form.items()});
  }
  return static_cast<u32>(passes_.list.size());
}

}  // namespace primitiv::devices::gpu
