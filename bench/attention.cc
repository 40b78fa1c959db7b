// Times attention with its gradient, and what each of its options adds to that.
#include "primitiv/tensor/ops/attention/attention.h"
#include "bench/layers.h"
#include "bench/report.h"
#include "bench/timing.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/attention/mask_check.h"

namespace bench {
namespace {

using namespace primitiv;

struct Problem {
  std::string name() const {
    return fmt::format("attention-{}-{}-{}-{}-{}", batch, heads, tokens, width, causal ? "causal" : "full");
  }

  u32 batch, heads, tokens, width;
  bool causal;
};

struct Option {
  std::string name = "plain";
  Tensor mask = {}, bias = {}, bounds = {};  ///< The bias is trained. The bounds are those of a Packing.
  float dropout = 0, softcap = 0;
};

/// A mask that is 1 where `shows(key, query, sample)`. With one query, it is a padding mask.
Tensor mask_of(const Problem &p, u32 queries, const std::function<bool(u32, u32, u32)> &shows) {
  const Shape shape({p.tokens, queries}, p.batch);
  std::vector<float> flags(shape.size());
  for (u32 i = 0; i < flags.size(); ++i)
    flags[i] = shows(i % p.tokens, i / p.tokens % queries, i / shape.volume()) ? 1 : 0;
  return functions::input<Tensor>(shape, flags);
}

/// The last three hide whole tiles: half of the keys, and all pairs between eight sequences.
std::vector<Option> options_for(const Problem &p) {
  const u32 eighth = p.tokens / 8;
  const auto bias = [&](u32 queries) {
    return ops::resident(functions::random::normal<Tensor>({p.tokens, queries, p.heads}, 0, 1));
  };
  const Tensor padding = mask_of(p, 1, [&](u32 key, u32, u32 sample) { return key + 1 + sample % 16 < p.tokens; });
  const functions::Packing eighths(std::vector(p.batch, std::vector(8, eighth)), p.tokens);
  return {
      {},
      {.name = "padding", .mask = padding},
      {.name = "dropout", .dropout = 0.1f},
      {.name = "padding+dropout", .mask = padding, .dropout = 0.1f},
      {.name = "bias-by-key", .bias = bias(1)},
      {.name = "bias-by-pair", .bias = bias(p.tokens)},
      {.name = "softcap", .softcap = 50},
      {.name = "half-padding", .mask = mask_of(p, 1, [&](u32 key, u32, u32) { return key < p.tokens / 2; })},
      {.name = "eighths-masked",
       .mask = mask_of(p, p.tokens, [&](u32 key, u32 query, u32) { return key / eighth == query / eighth; })},
      {.name = "eighths-packed", .bounds = eighths.bounds()},
  };
}

class Operands {
 public:
  Operands(const Problem &p, Device &device, const Option &option = {})
      : type_(device.precision() == Precision::BF16 ? ops::Type::BF16 : ops::Type::F32) {
    const auto draw = [&] {
      const Shape shape({p.width, p.heads, p.tokens}, p.batch);
      return ops::resident(ops::cast(functions::random::normal<Tensor>(shape, 0, 1, device), type_));
    };
    constexpr u32 ALL = plan::Attention::UNLIMITED;
    call_ = {.q = draw(),
             .k = draw(),
             .v = draw(),
             .mask = option.mask,
             .bias = option.bias,
             .key_ranges = option.bounds,
             .before = ALL,
             .after = p.causal ? 0 : ALL,
             .scale = 1 / std::sqrt(static_cast<float>(p.width)),
             .softcap = option.softcap,
             .dropout = option.dropout,
             .type = type_};
    gy_ = draw();
  }

  /// The result and the gradients.
  std::vector<Tensor> run() const {
    if (call_.mask.valid()) ops::check_mask(call_.mask);
    const ops::AttentionResult result = ops::attention(call_);
    const bool has_bias = call_.bias.valid();
    const ops::AttentionGradients g = ops::attention_gradients(call_, result, gy_, {type_, type_, type_, has_bias});
    std::vector<Tensor> all{result.y, g.q, g.k, g.v};
    if (has_bias) all.push_back(ops::sum_to(g.bias, call_.bias.shape()));
    return all;
  }

  double microseconds(double window) const {
    Device &device = gy_.device();
    const auto step = [&] {
      const std::vector<Tensor> results = run();
      detail::TensorInternals::runtime(device)->flush();
    };
    return median_microseconds(
        step, [&] { device.wait(); }, window);
  }

 private:
  ops::Type type_;
  ops::AttentionCall call_;
  Tensor gy_;
};

}  // namespace

void run_attention(const TrainingOptions &options) {
  for (const Problem &p : {Problem{8, 12, 1024, 64, true}, {64, 12, 197, 64, false}, {1, 16, 16384, 128, true}}) {
    const std::string name = p.name();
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
    const double us = Operands(p, *device).microseconds(options.window);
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

void run_attention_options(const TrainingOptions &options) {
  const std::unique_ptr<Device> device = open(options.device, options.precision);
  std::vector<Problem> problems{{32, 12, 128, 64, false}, {16, 12, 512, 64, false}, {4, 16, 2048, 128, true}};
  if (device->type() == DeviceType::EIGEN)
    problems = {{4, 12, 128, 64, false}, {2, 4, 512, 64, false}, {2, 2, 1024, 128, true}};
  for (const Problem &p : problems) {
    double plain = 0;
    for (const Option &option : options_for(p)) {
      const double us = Operands(p, *device, option).microseconds(options.window);
      if (plain == 0) plain = us;
      print({{"workload", p.name()},
             {"option", option.name},
             {"device", device->description()},
             {"precision", name_of(device->precision())},
             {"us", rounded(us)},
             {"percent_of_plain", rounded(100 * us / plain)}});
    }
  }
}

}  // namespace bench
