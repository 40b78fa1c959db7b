// Ranks, tunes and verifies the settings of a product, and remembers the choice for each problem.
#include "primitiv/devices/gpu/matmul/choice.h"

#include "primitiv/base/environment.h"
#include "primitiv/base/log.h"
#include "primitiv/devices/gpu/matmul/cost_model.h"
#include "primitiv/devices/gpu/matmul/source.h"
#include "primitiv/devices/gpu/matmul/trial.h"
#include "primitiv/plan/transposed_step.h"

namespace primitiv::devices::gpu {
namespace {

using Form = plan::Product::Form;

constexpr std::uintmax_t TUNING_BYTES = 4 << 20;
constexpr std::size_t KEPT_CHOICES = 4096;
constexpr std::size_t TUNED_SETTINGS = 24;
// The bytes of a product kernel's own parameters, including the operands of several steps.
constexpr std::size_t PRODUCT_PARAMETER_BYTES = 384;
// Kernels count past the end of a side, and that must not overflow 32 bits.
constexpr u32 LONGEST_SIDE = 0xffff0000;

// Describes all that the speed of a setting depends on. Tuning results are stored under this text, so it must not
// change.
std::string problem_of(const plan::ProductStep &step) {
  const plan::Product &p = step.product;
  const Alignment aligned = alignment_of(step);
  std::string text =
      fmt::format("{}x{}x{} {}{} batches {}x{} form {} precision {} aligned {:d}{:d}", p.m, p.n, p.k,
                  p.a.transposed != 0 ? 'T' : 'N', p.b.transposed != 0 ? 'T' : 'N', p.batches[0], p.batches[1],
                  static_cast<int>(p.form), static_cast<int>(p.precision), aligned.a > 1, aligned.b > 1);
  if (is_narrow(step.a_type) || is_narrow(step.b_type)) {
    text += fmt::format(" {} by {} and {} by {}", name_of(step.a_type), aligned.a, name_of(step.b_type), aligned.b);
  }
  if (aligned.lines && (aligned.a < per_vector(step.a_type) || aligned.b < per_vector(step.b_type))) text += " lines";
  text += fmt::format(" terms {}", step.epilogue.terms.size());
  if (aligned.across_groups) text += " across groups";
  if (!p.has_images()) return text;
  for (const plan::Window &w : std::span(p.windows).first(p.has_depth() ? 3 : 2))
    text += fmt::format(" window {} {} {} {}", w.input, w.output, w.taps, w.stride);
  return text;
}

bool is_clblast(const Setting &setting) { return setting.tile.method == Tile::Method::CLBLAST; }

// CLBlast has no convolutions, no mixed precision, and no negative strides.
bool clblast_applies(const plan::ProductStep &step) {
  const plan::Product &p = step.product;
  return p.form == Form::MATRIX && !is_narrow(step.a_type) && !is_narrow(step.b_type) &&
         (p.a.leading | p.b.leading | p.a.batch_strides[0] | p.b.batch_strides[0] | p.a.batch_strides[1] |
          p.b.batch_strides[1]) >>
                 31 ==
             0 &&
         (p.a.leading >= (p.a.transposed != 0 ? p.k : p.m) || (p.a.transposed != 0 ? p.m : p.k) == 1) &&
         (p.b.leading >= (p.b.transposed != 0 ? p.n : p.k) || (p.b.transposed != 0 ? p.k : p.n) == 1);
}

}  // namespace

ProductChooser::ProductChooser(Queue &queue, Policy policy)
    : queue_(queue), policy_(policy), tuned_(DiskCache::user_folder("tuning"), TUNING_BYTES) {}

ProductChooser::Policy ProductChooser::policy_of_environment() {
  return detail::environment_switch("PRIMITIV_TUNE", false) ? Policy::TUNE : Policy::ESTIMATE;
}

Precision ProductChooser::precision_for(Precision wanted) const {
  return queue_.hardware.ptx && policy_ != Policy::CLBLAST && !lost_precisions_.contains(wanted) ? wanted
                                                                                                 : Precision::FP32;
}

// The key under which a setting is remembered as right or wrong. CLBlast picks its kernels by size, so it gets a
// verdict for each problem. A driver that fails with Hopper's instructions would fail in every tile, so those tiles
// share a verdict.
std::string ProductChooser::verdict_key(const plan::ProductStep &step, const Setting &setting) const {
  if (setting.tile.is_wgmma()) return setting.tile.uses_tma() ? "tma" : "wgmma";
  return is_clblast(setting) ? problem_of(step) : product_macros(queue_.hardware, step, setting);
}

// Verifies a launch, and returns what is wrong with it. The text is empty if it is right, or if its kernels are not
// built yet.
std::string ProductChooser::fault_of(const plan::ProductStep &step, const ProductLaunch &launch) {
  if (std::string obstacle = launch.obstacle(); !obstacle.empty()) return obstacle;
  const bool foreign = is_clblast(launch.setting());
  bool is_verified = !foreign || verdicts_.contains(verdict_key(step, launch.setting()));
  for (const Kernel *kernel : launch.kernels()) {
    if (kernel == nullptr || foreign) continue;
    if (kernel->handle == nullptr) return "";
    is_verified &= kernel->is_verified;
  }
  if (is_verified) return "";
  Trial trial(queue_, foreign ? step : small_example(step, launch.setting()), Trial::Data::EXACT);
  try {
    if (!trial.is_correct_without_epilogue(launch)) return "its results are wrong";
  } catch (const Error &error) {
    return detail::message_of(error);
  }
  if (foreign) verdicts_[verdict_key(step, launch.setting())] = true;
  for (Kernel *kernel : launch.kernels()) {
    if (kernel != nullptr && !foreign) kernel->is_verified = true;
  }
  return "";
}

void ProductChooser::reject(const plan::ProductStep &step, const Setting &setting, const std::string &fault) {
  PRIMITIV_LOG(WARN, "products on {} avoid the setting '{}': {}", queue_.hardware.name, setting.name(), fault);
  verdicts_[verdict_key(step, setting)] = false;
  last_failure_ = fault;
  chosen_.clear();
}

std::optional<Setting> ProductChooser::tune(const plan::ProductStep &step, const std::vector<Setting> &ranked) {
  Trial trial(queue_, step, Trial::Data::RANDOM);
  const plan::ProductStep plain = trial.step();
  const std::vector<ProductLaunch> launches = queue_.compiler.with_built_kernels([&] {
    std::vector<ProductLaunch> likely;
    for (const Setting &setting : ranked) {
      // Beyond the first ones, each tile is tried once, since the estimate knows only some devices well.
      const auto same_tile = [&](const ProductLaunch &other) { return other.setting().tile == setting.tile; };
      if (likely.size() < TUNED_SETTINGS || std::ranges::none_of(likely, same_tile)) {
        likely.emplace_back(queue_, ProductSteps{&plain}, setting);
      }
    }
    return likely;
  });
  std::optional<Setting> best;
  double least = 0;
  for (const ProductLaunch &launch : launches) {
    const Setting &setting = launch.setting();
    if (const std::string fault = fault_of(step, launch); !fault.empty()) {
      reject(step, setting, fault);
      continue;
    }
    // The step's epilogue would write to the user's values, so its share is estimated.
    const double time = std::min(trial.microseconds(setting, 0.005), trial.microseconds(setting, 0.005)) +
                        epilogue_cycles(queue_.hardware, step, setting) / std::max(1U, queue_.hardware.megahertz);
    PRIMITIV_LOG(DEBUG, "{:10.1f} us: {}", time, setting.name());
    if (best && time >= least) continue;
    best = setting;
    least = time;
  }
  return best;
}

std::vector<Setting> ProductChooser::candidates(const plan::ProductStep &step, const std::string &problem,
                                                bool has_prologue) {
  const plan::Product &product = step.product;
  if (policy_ == Policy::CLBLAST && clblast_applies(step)) return {Setting()};
  std::vector<Setting> ranked = rank_settings(
      queue_.hardware, step, tiles_for(queue_.hardware, product.precision, step.a_type, step.b_type), has_prologue);
  if (queue_.driver->has_clblast() && clblast_applies(step)) ranked.emplace_back();
  // Timings vary between runs, so a tuned setting would make the order of a sum vary too.
  if (step.epilogue.deterministic) return ranked;

  const std::string key = queue_.hardware.identity + problem;
  std::optional<std::string> stored = tuned_.load(key);
  if (!stored) {
    // Checksums differ between releases. An entry that names a candidate needs none, since any candidate is correct.
    stored = tuned_.load(key, DiskCache::Checksum::IGNORE);
    if (stored && std::ranges::count(ranked, *stored, &Setting::name) == 0) stored.reset();
  }
  if (!stored && policy_ == Policy::TUNE) {
    if (const auto best = tune(step, ranked)) tuned_.store(key, stored.emplace(best->name()));
  }
  if (stored)
    std::stable_partition(ranked.begin(), ranked.end(), [&](const Setting &x) { return x.name() == *stored; });
  return ranked;
}

Setting ProductChooser::first_choice(const plan::ProductStep &step, bool has_prologue) {
  const Hardware &hardware = queue_.hardware;
  const plan::Product &p = step.product;
  PRIMITIV_REQUIRE(std::max({p.m, p.n, p.k}) <= LONGEST_SIDE, "{}: a product's sides must be at most {}, got {}x{}x{}",
                   hardware.api, LONGEST_SIDE, p.m, p.n, p.k);
  const std::string problem = problem_of(step),
                    key = fmt::format("{} {} {} {} {}", problem, has_prologue, step.epilogue.deterministic,
                                      clblast_applies(step), p.a.batch_strides[1]);
  if (const auto found = chosen_.find(key); found != chosen_.end()) return found->second;
  if (chosen_.size() >= KEPT_CHOICES) chosen_.clear();
  std::vector<Setting> settings = candidates(step, problem, has_prologue);
  // An OpenCL driver may allow its kernels smaller groups than any tile needs, whatever it says of the device.
  if (!hardware.serial && hardware.dialect == Dialect::OPENCL) {
    settings.push_back(settings_for(hardware, step, {&serial_tile(), 1}).front());
  }
  bool lost_tensor_cores = false;
  for (const Setting &setting : settings) {
    if (const auto verdict = verdicts_.find(verdict_key(step, setting));
        verdict != verdicts_.end() && !verdict->second) {
      lost_tensor_cores |= setting.tile.is_tensor() && !setting.tile.is_wgmma();
      continue;
    }
    if (lost_tensor_cores && !setting.tile.is_tensor()) lost_precisions_.insert(p.precision);
    PRIMITIV_LOG(DEBUG, "product {}: {}", problem, setting.name());
    return chosen_[key] = setting;
  }
  PRIMITIV_FAIL("{}: no kernel computes a {}x{}x{} product on {}: {}", hardware.api, p.m, p.n, p.k, hardware.name,
                last_failure_);
}

std::optional<ProductLaunch> ProductChooser::prepare(const ProductSteps &steps, const plan::Loop *prologue) {
  if (prologue != nullptr || policy_ == Policy::CLBLAST || !prefers_transposed(*steps[0]))
    return prepare_as_given(steps, prologue);
  std::vector<plan::ProductStep> copies;
  ProductSteps others;
  copies.reserve(steps.size());
  for (const plan::ProductStep *step : steps) others.push_back(&copies.emplace_back(transposed(*step)));
  return prepare_as_given(others, nullptr);
}

std::optional<ProductLaunch> ProductChooser::prepare_as_given(const ProductSteps &steps, const plan::Loop *prologue) {
  const Hardware &hardware = queue_.hardware;
  if ((steps.size() > 1 || prologue != nullptr) &&
      epilogue_source(steps, hardware.target(), prologue).parameter_bytes() + PRODUCT_PARAMETER_BYTES >
          hardware.parameter_bytes) {
    return std::nullopt;
  }
  std::optional<plan::ProductStep> batch;
  const plan::ProductStep &step = steps.size() == 1 ? *steps[0] : batch.emplace(as_batch(steps));
  for (;;) {
    const Setting setting = first_choice(step, prologue != nullptr);
    if (steps.size() > 1 && is_clblast(setting)) return std::nullopt;
    if (prologue != nullptr && !setting.takes_prologue()) return std::nullopt;
    ProductLaunch launch(queue_, steps, setting, prologue);
    if (prologue != nullptr && !launch.obstacle().empty()) return std::nullopt;
    // A long epilogue may leave the group too few registers. In a kernel of its own, it needs few.
    if (!launch.obstacle().empty() && setting.split_k_mode != SplitKMode::PARALLEL) {
      PRIMITIV_LOG(INFO, "an epilogue runs apart from its product: {}", launch.obstacle());
      launch = ProductLaunch(queue_, steps, {setting.tile, setting.splits, SplitKMode::PARALLEL});
    }
    const std::string fault = fault_of(step, launch);
    if (fault.empty()) return launch;
    reject(step, setting, fault);
  }
}

Setting ProductChooser::choose(const plan::ProductStep &step) {
  return queue_.compiler.with_built_kernels([&] { return prepare_as_given({&step}, nullptr)->setting(); });
}

}  // namespace primitiv::devices::gpu
