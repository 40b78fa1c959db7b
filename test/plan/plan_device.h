// A device that runs the planner's steps literally, under any limits, so that the planner is tested apart from kernels.
#pragma once

#include "primitiv/plan/plan.h"
#include "primitiv/tensor/device.h"

namespace primitiv::test {

class PlanDevice : public Device {
 public:
  /// The order in which the steps of a plan run. The last two respect nothing but the plan's dependency graph.
  enum class Order { PLANNED, LATEST_FIRST, RANDOM };

  /// With these, small loops share launches as on a GPU.
  static plan::Limits gpu_limits() {
    return {.parallel_rows = 8192, .shortest_part = 256, .small_loop = 1 << 19, .small_product = 1 << 29};
  }

  /// With a `tensor_side` it asks for the layouts of tensor cores, whatever the types.
  explicit PlanDevice(const plan::Limits &limits = gpu_limits(), plan::u32 tensor_side = 0,
                      Order order = Order::PLANNED);
  DeviceType type() const override { return DeviceType::NAIVE; }

  /// The plan that this thread ran last, and the program that it was made of.
  static const plan::Plan &last_plan();
  static const plan::Program &last_program();
  /// Unless it is null, this thread appends the steps that it runs.
  static inline thread_local std::vector<plan::Step> *step_log = nullptr;
};

}  // namespace primitiv::test
