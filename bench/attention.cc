#include "primitiv/tensor/ops/attention/attention.h"
#include "bench/layers.h"
#include "bench/report.h"
#include "bench/timing.h"
#include "primitiv/tensor/internals.h"

namespace bench {
namespace {

using namespace primitiv;

struct Problem {
  u32 batch, heads, tokens, width;
  bool causal;
};

class Operands {
 public:
  Operands(const Problem &p, Device &device)
      : type_(device.precision() == Precision::BF16 ? ops::Type::BF16 : ops::Type::F32) {
    const auto draw = [&] {
      const Shape shape({p.width, p.heads, p.tokens}, p.batch);
      return ops::resident(ops::cast(functions::random::normal<Tensor>(shape, 0, 1, device), type_));
    };
    constexpr u32 ALL = plan::Attention::UNLIMITED;
    call_ = {draw(), draw(), draw(), {}, {}, ALL, p.causal ? 0 : ALL, 1 / std::sqrt(static_cast<float>(p.width)),
             0,      type_,  {}};
    gy_ = draw();
  }

  /// The result and the three gradients.
  std::array<Tensor, 4> run() const {
    const ops::AttentionResult result = ops::attention(call_);
    const ops::AttentionGradients g = ops::attention_gradients(call_, result, gy_, {type_, type_, type_, false});
    return {result.y, g.q, g.k, g.v};
  }

 private:
  ops::Type type_;
  ops::AttentionCall call_;
  Tensor gy_;
};

}  // namespace

void run_attention(const TrainingOptions &options) {
  for (const Problem &p : {Problem{8, 12, 1024, 64, true}, {64, 12, 197, 64, false}, {1, 16, 16384, 128, true}}) {
    const std::string name =
        fmt::format("attention-{}-{}-{}-{}-{}", p.batch, p.heads, p.tokens, p.width, p.causal ? "causal" : "full");
    const auto one_head = [&] {
      std::vector<float> all;
      for (const Tensor &x :
           Operands({1, 1, std::min(p.tokens, 1024U), p.width, p.causal}, Device::get_default()).run())
        std::ranges::copy(x.to_vector(), std::back_inserter(all));
      return all;
    };
    constexpr double MOST_ERROR = 0.01;
    const double error = options.check ? error_against_naive(name, options, one_head, MOST_ERROR) : 0;
    const std::unique_ptr<Device> device = open(options.device, options.precision);
    const Operands operands(p, *device);
    const auto step = [&] {
      const auto results = operands.run();
      detail::TensorInternals::runtime(*device)->flush();
    };
    const double us = median_microseconds(
        step, [&] { device->wait(); }, options.window);
    // Two products forward, and five backward.
    const double operations = 14.0 * p.batch * p.heads * p.width * p.tokens * p.tokens / (p.causal ? 2 : 1);
    print({{"workload", name},
           {"device", device->description()},
           {"precision", name_of(device->precision())},
           {"us", rounded(us)},
           {"tflops", rounded(operations / us / 1e6)},
           {"error", error}});
  }
}

}  // namespace bench
