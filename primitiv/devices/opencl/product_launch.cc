#include "primitiv/devices/opencl/product_launch.h"

#include <clblast.h>

#include <bit>

#include "primitiv/base/require.h"
#include "primitiv/devices/gpu/kernel_files.h"
#include "primitiv/devices/opencl/product_source.h"

namespace primitiv::devices::opencl {
namespace {

using Method = Tile::Method;
using Ending = Setting::Ending;

std::optional<plan::Address> plain_result_of(const plan::Loop &loop) {
  if (loop.stores.size() != 1) return {};
  const plan::Store &store = loop.stores[0];
  if (loop.terms[store.term].kind != plan::Term::Kind::PRODUCT || loop.scatters() || !store.view.is_contiguous())
    return {};
  return plan::Address{store.slot, store.view.offset};
}

plan::Region locate(plan::Address address, std::span<const plan::Region> slots) {
  return {slots[address.slot].buffer, slots[address.slot].offset + address.offset};
}

std::string operand_macros(std::size_t steps) {
  std::string parameters, choices;
  for (std::size_t step = 1; step < steps; ++step) {
    parameters += fmt::format(" OPERANDS_OF({})", step);
    choices += fmt::format(" CHOOSE_IF({})", step);
  }
  return fmt::format("#define OTHER_OPERANDS{}\n#define CHOOSE_OPERANDS{}\n", parameters, choices);
}

}  // namespace

plan::Step as_batch(std::span<const plan::Step> steps) {
  plan::Step step = steps[0];
  if (steps.size() == 1) return step;
  step.product->batches[0] = static_cast<u32>(steps.size());
  step.product->a.batch_strides[0] = step.product->b.batch_strides[0] = 0;
  return step;
}

ProductLaunch::ProductLaunch(Queue &queue, std::span<const plan::Step> steps, const Setting &setting)
    : setting_(setting) {
  const plan::Step step = as_batch(steps);
  product_ = *step.product;
  for (const plan::Step &each : steps) operands_.emplace_back(each.a, each.b);
  const Hardware &hardware = queue.hardware;
  const Tile &tile = setting.tile;
  PRIMITIV_REQUIRE((setting.parts - 1) * setting.part_k(product_.k) < product_.k,
                   "OpenCL: the setting '{}' leaves a part of k = {} empty", setting.name(), product_.k);
  const gpu::Target target = hardware.target();
  epilogue_ = gpu::epilogue_source(steps, target);
  const auto build = [&](const char *name, const std::string &head, const auto &body, const std::string &options) {
    return queue.compiler.kernel(
        options + head, name, [&] { return gpu::prelude(target, false) + head + body(); }, options);
  };
  const auto require_fit = [&](bool fits) {
    PRIMITIV_REQUIRE(fits, "OpenCL: the kernel for {} does not fit {}", setting.name(), hardware.name);
  };

  if (tile.method == Method::CLBLAST) {
    plain_result_ = plain_result_of(step.loop);
  } else {
    // A unit of an NVIDIA GPU has 65,536 registers, given out in eights.
    const u32 registers = std::min(255U, 65536 / (tile.items() * tile.resident) / 8 * 8);
    kernel_ = build(
        "product",
        product_macros(hardware, step, setting) + operand_macros(steps.size()) +
            (setting.ending == Ending::PARTIAL ? "" : epilogue_.text),
        [&] { return product_body(tile); }, hardware.ptx ? fmt::format(" -cl-nv-maxrregcount={}", registers) : "");
    require_fit(kernel_->largest_group >= tile.items());
    geometry_ = gpu::geometry_of(product_, tile.m, tile.n, setting.parts, setting.part_k(product_.k));
  }

  finish_vector_ = step.loop.size % 4 == 0 && !hardware.serial ? 4 : 1;
  const bool needs_finish = kernel_ ? setting.ending == Ending::PARTIAL : !plain_result_;
  for (finish_items_ = std::min(target.group_size, 128U); needs_finish; finish_items_ /= 2) {
    require_fit(finish_items_ > 0);
    finish_ = build(
        "finish_product",
        fmt::format("#define ITEMS {}\n#define RESULT_VECTOR {}\n{}", finish_items_, finish_vector_, epilogue_.text),
        [] { return std::string(gpu::kernel_file("product_parts.cl")).append(gpu::kernel_file("product_finish.cl")); },
        "");
    if (finish_->largest_group >= finish_items_) break;
  }
  std::string().swap(epilogue_.text);
}

u32 ProductLaunch::enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const {
  const plan::Region a = locate(operands_[0].first, slots), b = locate(operands_[0].second, slots);
  if (plain_result_) return enqueue_clblast(queue, a, b, locate(*plain_result_, slots));

  const u32 size = product_.m * product_.n * product_.batch_count(), parts = setting_.parts;
  Memory *partials = finish_ || parts > 1 ? &queue.workspace(std::size_t{size} * parts) : nullptr;
  const auto add_epilogue = [&](Arguments &list) {
    list.add_buffers(epilogue_, slots);
    list.add_words(epilogue_, slots, arguments);
  };
  u32 launches = 1;
  if (kernel_) {
    gpu::Geometry geometry = geometry_;
    geometry.a.offset = a.offset;
    geometry.b.offset = b.offset;
    const std::size_t tiles = setting_.tile.count(product_);
    Arguments list;
    for (const plan::Region &operand : {a, b}) list.add(&Memory::of(operand));
    for (const auto &[a_address, b_address] : std::span(operands_).subspan(1)) {
      const plan::Region other_a = locate(a_address, slots), other_b = locate(b_address, slots);
      list.add(other_a.buffer != a.buffer ? &Memory::of(other_a) : nullptr);
      list.add(other_b.buffer != b.buffer ? &Memory::of(other_b) : nullptr);
      const std::array starts{other_a.offset, other_b.offset};
      list.add(&starts, sizeof starts);
    }
    list.add(partials);
    list.add(setting_.ending == Ending::GATHERED ? &queue.counters(tiles) : nullptr);
    list.add(&geometry, sizeof geometry);
    if (!finish_) add_epilogue(list);
    queue.launch(kernel_, std::move(list), tiles * parts, setting_.tile.items());
  } else {
    launches = enqueue_clblast(queue, a, b, {partials, 0});
  }
  if (!finish_) return launches;

  // A work-item adds eight parts at once. More share a sum while the device has room for them.
  const u32 sums = size / finish_vector_, room = queue.hardware.target().resident_items / sums;
  const u32 sharers = std::bit_floor(std::clamp(std::min(room, parts / 4), 1U, std::max(1U, finish_items_ / 4)));
  Arguments list;
  list.add(partials);
  for (const u32 number : {size, parts, sharers}) list.add(number);
  add_epilogue(list);
  queue.launch(finish_, std::move(list), (sums - 1) / (finish_items_ / sharers) + 1, finish_items_);
  return launches + 1;
}

u32 ProductLaunch::enqueue_clblast(Queue &queue, plan::Region a, plan::Region b, plan::Region c) const {
  const plan::Product &p = product_;
  const auto flag = [](const plan::Matrix &x) {
    return x.transposed != 0 ? clblast::Transpose::kYes : clblast::Transpose::kNo;
  };
  // A matrix of one column may have any leading dimension here, but not in CLBlast.
  const u32 lda = std::max(p.a.leading, p.a.transposed != 0 ? p.k : p.m),
            ldb = std::max(p.b.leading, p.b.transposed != 0 ? p.n : p.k);
  cl_mem a_memory = Memory::of(a).handle.get(), b_memory = Memory::of(b).handle.get(),
         c_memory = Memory::of(c).handle.get();
  for (u32 q = 0; q < p.batches[1]; ++q) {
    const u32 a_at = a.offset + q * p.a.batch_strides[1], b_at = b.offset + q * p.b.batch_strides[1];
    const u32 c_at = c.offset + q * p.batches[0] * p.m * p.n;
    queue.launch_foreign([&](cl_command_queue commands, cl_event *event) {
      constexpr auto LAYOUT = clblast::Layout::kColMajor;
      const clblast::StatusCode status =
          p.batches[0] == 1 ? clblast::Gemm(LAYOUT, flag(p.a), flag(p.b), p.m, p.n, p.k, 1.0F, a_memory, a_at, lda,
                                            b_memory, b_at, ldb, 0.0F, c_memory, c_at, p.m, &commands, event)
                            : clblast::GemmStridedBatched(LAYOUT, flag(p.a), flag(p.b), p.m, p.n, p.k, 1.0F, a_memory,
                                                          a_at, lda, p.a.batch_strides[0], b_memory, b_at, ldb,
                                                          p.b.batch_strides[0], 0.0F, c_memory, c_at, p.m,
                                                          std::size_t{p.m} * p.n, p.batches[0], &commands, event);
      check(static_cast<cl_int>(status), "CLBlast's product");
    });
  }
  return p.batches[1];
}

}  // namespace primitiv::devices::opencl
