// The compiled kernels of one product, or of several products of one geometry that run as a batch.
#pragma once

#include "primitiv/devices/gpu/matmul/geometry.h"
#include "primitiv/devices/gpu/matmul/setting.h"
#include "primitiv/devices/gpu/queue.h"

namespace primitiv::devices::gpu {

/// The first step, as a batch with one member for each step. If there are several steps, none may be a batch itself.
plan::ProductStep as_batch(const ProductSteps &steps);

class ProductLaunch {
 public:
  /// Asks the queue's compiler for the kernels. Throws if the epilogue fails to build. CLBlast takes one step at a
  /// time. A `prologue` needs a setting that takes one.
  ProductLaunch(Queue &queue, const ProductSteps &steps, const Setting &setting, const plan::Loop *prologue = nullptr);

  const Setting &setting() const { return setting_; }
  /// The product's own kernel, and the kernel that reduces its splits. Either may be null.
  std::array<Kernel *, 2> kernels() const { return {kernel_.get(), finish_.get()}; }
  /// Why the product's kernel cannot run; empty if it can.
  std::string obstacle() const;

  /// The same kernels, set to skip their epilogue and to compute a `plain_step` that needs the same macros. The
  /// result's buffer must have room for two splits.
  ProductLaunch without_epilogue(const plan::ProductStep &plain) const;

  /// Returns the number of launches.
  u32 enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const;

 private:
  using Slots = std::span<const plan::Region>;

  void request_product(Queue &queue, const ProductSteps &steps);
  void request_finish(Queue &queue);
  u32 enqueue_product(Queue &queue, void *partials, Slots slots, std::span<const u32> arguments) const;
  void add_tensor_maps(Arguments &list, Queue &queue, plan::Region a, plan::Region b) const;
  void add_epilogue(Arguments &list, Slots slots, std::span<const u32> arguments) const;

  plan::Product product_;
  plan::Type a_type_, b_type_;
  std::vector<std::pair<plan::Address, plan::Address>> operands_;  ///< Of each step.
  std::optional<plan::Array> ends_;                                ///< Of a ragged product's ranges.
  Setting setting_;
  LoopSource epilogue_;
  Geometry geometry_ = {};
  std::shared_ptr<Kernel> kernel_, finish_;
  u32 units_;  ///< A persistent kernel is launched with at most this many groups.
  u32 finish_items_ = 1, finish_vector_ = 1;
  std::optional<plan::Address> plain_result_;  ///< Set if the product is merely stored, and no epilogue runs.
};

}  // namespace primitiv::devices::gpu
