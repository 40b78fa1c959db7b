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

// Mirrors the structure in kernels/attention/mask_bits.cl.
struct MaskTable {
  static constexpr u32 SQUARE = 64, FLOATS_PER_WORD = 2;

  std::size_t squares() const { return std::size_t{heads} * batch * query_blocks * key_blocks; }
  std::size_t end_in_floats() const { return FLOATS_PER_WORD * (start + 2 * squares() * (1 + SQUARE)); }

  u32 heads, batch, query_blocks, key_blocks, start;
};

// Mirrors the structure in kernels/attention/tiles.cl.
struct Sizes {
  i32 own_count, other_count, low, high;
  u32 heads, key_heads, sharers, batch, blocks, blocks_are_inner, parts;
  float scale, softcap, inverse_softcap, dropout_factor;
  u32 shifted_dropout_limit, draw[plan::DRAW_ARGUMENTS];
  Attention::Array q, k, v, mask, bias, packing, y, gy, gq, gk, gv, gbias;
  u32 moments, statistics;
  MaskTable table;
};

/// The table follows `floats` others in the workspace.
MaskTable mask_table(const Attention &a, u32 keys, std::size_t floats) {
  return {a.mask.head != 0 ? a.heads : 1, a.mask.batch != 0 ? a.batch : 1, divide_up(a.queries, MaskTable::SQUARE),
          divide_up(keys, MaskTable::SQUARE), static_cast<u32>(divide_up(floats, MaskTable::FLOATS_PER_WORD))};
}

void set_arguments(Sizes &sizes, std::span<const u32> arguments) {
  sizes.scale = std::bit_cast<float>(arguments[Attention::SCALE]);
  sizes.softcap = std::bit_cast<float>(arguments[Attention::SOFTCAP]);
  sizes.inverse_softcap = sizes.softcap > 0 ? 1 / sizes.softcap : 0;
  sizes.dropout_factor = std::bit_cast<float>(arguments[Attention::DROPOUT_FACTOR]);
  sizes.shifted_dropout_limit = arguments[Attention::DROPOUT_LIMIT] << 8;
  std::ranges::copy(arguments.subspan(Attention::DRAW), sizes.draw);
}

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
  if (!attention.mask_varies.by_pair() || !failure.empty()) return;
  mask_packer = queue.compiler.kernel("pack_mask", mask_packing_source);
  if (mask_packer->largest_group < MaskTable::SQUARE)
    failure = mask_packer->failure.empty() ? "it does not fit" : mask_packer->failure;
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
    const bool is_float = which == Attention::MASK || which == Attention::BIAS || which == Attention::PACKING;
    return Attention::Array{start_of(step_.operands[which].address(), is_float ? plan::Type::F32 : a.type), strides};
  };
  const u32 result = start_of(step_.result.address(), a.type),
            y = a.is_gradient ? start_of(step_.operands[Attention::Y].address(), a.type) : result;
  const Attention::Layout layout = a.is_gradient ? a.gradient_layout() : a.forward_layout();
  const auto stored = [&](Attention::Array array) { return Attention::Array{result + array.offset, array.strides}; };
  Sizes sizes{};
  sizes.heads = a.heads;
  sizes.key_heads = a.key_heads;
  sizes.sharers = a.heads / a.key_heads;
  sizes.batch = a.batch;
  // If all groups loop over equally many tiles, those that read the same tiles should run together.
  sizes.blocks_are_inner = a.is_packed || a.before == a.after || a.before != Attention::UNLIMITED ? 1 : 0;
  sizes.parts = parts;
  set_arguments(sizes, own_arguments);
  sizes.q = operand(Attention::Q, a.q);
  sizes.k = operand(Attention::K, a.k);
  sizes.v = operand(Attention::V, a.v);
  sizes.mask = operand(Attention::MASK, a.mask);
  sizes.bias = operand(Attention::BIAS, a.bias);
  sizes.packing = operand(Attention::PACKING, a.packing);
  sizes.y = {y, layout.y.strides};
  sizes.gy = operand(Attention::GY, a.gy);
  sizes.gq = stored(layout.gq);
  sizes.gk = stored(layout.gk);
  sizes.gv = stored(layout.gv);
  sizes.gbias = stored(layout.gbias);
  sizes.moments = y + layout.moments;
  sizes.statistics = result + layout.statistics;

  const std::size_t rows = std::size_t{a.queries} * a.heads * a.batch;
  const u32 keys = own_arguments[Attention::KEYS];
  std::size_t floats = parts > 1 ? rows * parts * (a.value_width + 2) : 0;
  if (passes_.mask_packer) {
    sizes.table = mask_table(a, keys, floats);
    floats = sizes.table.end_in_floats();
  }
  void *workspace = floats > 0 ? queue.workspace(floats).buffer() : NO_BUFFER;
  const auto buffer_of = [&](u32 which) { return Memory::of(slots[step_.operands[which].array.slot]).buffer(); };
  if (passes_.mask_packer) {
    Arguments list;
    for (void *buffer : {buffer_of(Attention::MASK), workspace}) list.add(buffer);
    list.add(sizes.table);
    for (const u32 number :
         {keys, a.queries, sizes.mask.offset, a.mask.position, a.mask.head, a.mask.batch, a.mask.key})
      list.add(number);
    queue.launch({passes_.mask_packer, std::move(list), sizes.table.squares(), MaskTable::SQUARE});
  }
  const bool is_read[] = {true, true, true, a.has_mask, a.has_bias, a.is_packed, a.is_gradient, a.is_gradient};
  for (const auto &[form, split, kernel] : passes_.list) {
    set_sweep(sizes, a, keys, form);
    Arguments list;
    for (u32 i = 0; i < Attention::OPERANDS; ++i) list.add(is_read[i] ? buffer_of(i) : NO_BUFFER);
    list.add(Memory::of(slots[step_.result.slot]).buffer());
    list.add(workspace);
    list.add(sizes);
    const std::size_t heads = form.part == Part::KEY_GRADIENT ? a.key_heads : a.heads;
    const std::size_t groups = split == KeySplit::JOIN ? divide_up(rows * a.value_width / 2, form.items())
                                                       : heads * a.batch * sizes.blocks * form.slices * parts;
    queue.launch({kernel, std::move(list), groups, form.items()});
  }
  return static_cast<u32>(passes_.list.size()) + (passes_.mask_packer ? 1 : 0);
}

}  // namespace primitiv::devices::gpu
