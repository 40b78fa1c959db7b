// Steps with products of one geometry, compiled under one setting to run as a batch.
#pragma once

#include "primitiv/devices/gpu/product_geometry.h"
#include "primitiv/devices/opencl/product_setting.h"
#include "primitiv/devices/opencl/queue.h"

namespace primitiv::devices::opencl {

/// The first step, with as many times its work as there are steps. If there are several, none may have batches.
plan::Step as_batch(std::span<const plan::Step> steps);

class ProductLaunch {
 public:
  /// Throws if a kernel fails to build or does not fit the device. CLBlast takes one step at a time.
  ProductLaunch(Queue &queue, std::span<const plan::Step> steps, const Setting &setting);
  ProductLaunch(Queue &queue, const plan::Step &step, const Setting &setting)
      : ProductLaunch(queue, {&step, 1}, setting) {}

  /// Returns the number of launches.
  u32 enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const;

 private:
  u32 enqueue_clblast(Queue &queue, plan::Region a, plan::Region b, plan::Region c) const;

  plan::Product product_;
  std::vector<std::pair<plan::Address, plan::Address>> operands_;  ///< Of each step.
  Setting setting_;
  gpu::LoopSource epilogue_;
  gpu::Geometry geometry_ = {};
  std::shared_ptr<Kernel> kernel_, finish_;
  u32 finish_items_ = 1, finish_vector_ = 1;
  std::optional<plan::Address> plain_result_;  ///< Set if the epilogue merely stores the product.
};

}  // namespace primitiv::devices::opencl
