// A device that plans as a real one does, computes nothing, and writes its plans to a dump.
#include "bench/plans/dry_run_device.h"

#include "bench/plans/dry_run_driver.h"
#include "primitiv/devices/eigen/backend.h"
#include "primitiv/runtime/runtime.h"

namespace bench {
namespace {

using namespace primitiv;
using u32 = std::uint32_t;

/// With the memory that the plan asks for and the places of its results, which `plan::describe` leaves out.
std::string describe_fully(const plan::Plan &made) {
  std::string text;
  for (std::size_t i = 0; i < made.slots.size(); ++i) {
    if (made.slots[i].size > 0) text += "s" + std::to_string(i) + " size " + std::to_string(made.slots[i].size) + "\n";
  }
  for (const auto &[value, address] : made.results) {
    text += "result s" + std::to_string(address.slot) + "[" + std::to_string(address.offset) + "]\n";
  }
  return text + plan::describe(made);
}

class RecordingExecutable final : public plan::Executable {
 public:
  RecordingExecutable(std::unique_ptr<plan::Executable> real, bool runs, Dump &dump)
      : plan::Executable(real->plan),
        real_(runs ? std::move(real) : nullptr),
        dump_(dump),
        number_(dump.add_plan(describe_fully(plan))) {}

  u32 run(const plan::Bindings &bindings) override {
    dump_.add_arguments(std::as_bytes(bindings.arguments));
    dump_.add_arguments(std::as_bytes(bindings.host_data));
    const u32 launches = real_ != nullptr ? real_->run(bindings) : static_cast<u32>(plan.steps.size());
    dump_.end_run(number_, plan.steps.size(), launches);
    return launches;
  }

 private:
  std::unique_ptr<plan::Executable> real_;
  Dump &dump_;
  std::size_t number_;
};

/// Lets a real back end make every decision. If that back end `has_dry_run_driver`, it also gets the memory and the
/// runs; otherwise those are dropped here.
class RecordingBackend final : public plan::Backend {
 public:
  RecordingBackend(std::unique_ptr<plan::Backend> real, bool has_dry_run_driver, Dump &dump)
      : real_(std::move(real)), has_dry_run_driver_(has_dry_run_driver), dump_(dump) {
    real_->release_idle = [this] { release_idle(); };
  }

  std::unique_ptr<plan::Buffer> allocate(std::size_t floats) override {
    return has_dry_run_driver_ ? real_->allocate(floats) : std::make_unique<plan::Buffer>();
  }
  void upload(plan::Region /*to*/, std::span<const float> /*data*/) override {}
  /// The code of the index 0 is also a tiny float, so it serves both as a token and as a loss.
  void download(plan::Region /*from*/, std::span<float> data) override {
    real_->wait();
    std::ranges::fill(data, plan::encode_index(0));
  }
  std::unique_ptr<plan::Executable> prepare(plan::Program program) override {
    return std::make_unique<RecordingExecutable>(real_->prepare(std::move(program)), has_dry_run_driver_, dump_);
  }
  void wait() override { real_->wait(); }

  // Every question that can change a plan must be passed on.
  std::string description() const override { return real_->description(); }
  Precision precision_for(Precision wanted) const override { return real_->precision_for(wanted); }
  u32 least_tensor_side(plan::Type operands, Precision precision) const override {
    return real_->least_tensor_side(operands, precision);
  }
  u32 depthwise_parts(const plan::Product &product) const override { return real_->depthwise_parts(product); }
  bool prefers_along_k(plan::Type operands, Precision precision) const override {
    return real_->prefers_along_k(operands, precision);
  }
  bool supports_attention(const plan::Attention &attention) const override {
    return real_->supports_attention(attention);
  }
  bool supports_sort() const override { return real_->supports_sort(); }
  bool wants_batches() const override { return real_->wants_batches(); }
  std::size_t shortest_run() const override { return real_->shortest_run(); }

 private:
  std::unique_ptr<plan::Backend> real_;
  bool has_dry_run_driver_;
  Dump &dump_;
};

class DryRunDevice final : public Device {
 public:
  DryRunDevice(DeviceType type, std::unique_ptr<plan::Backend> real, Dump &dump)
      : Device(
            plan::make_runtime(std::make_unique<RecordingBackend>(std::move(real), type != DeviceType::EIGEN, dump))),
        type_(type),
        dump_(dump) {}
  ~DryRunDevice() override { dump_.add_peak(statistics().peak_bytes); }

  DeviceType type() const override { return type_; }

 private:
  DeviceType type_;
  Dump &dump_;
};

}  // namespace

std::unique_ptr<Device> make_dry_run_device(const std::string &name, Dump &dump) {
  if (name == "eigen") {
    auto real = cpu::make_backend(cpu::baseline_kernels, std::make_shared<std::atomic<u32>>(1));
    return std::make_unique<DryRunDevice>(DeviceType::EIGEN, std::move(real), dump);
  }
  const DeviceType type = name.ends_with("cuda") ? DeviceType::CUDA : DeviceType::OPENCL;
  return std::make_unique<DryRunDevice>(type, devices::gpu::make_backend(make_dry_run_driver(name, dump)), dump);
}

}  // namespace bench
