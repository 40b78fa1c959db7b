#include "primitiv/devices/opencl/product_choice.h"

#include <cstdlib>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/devices/opencl/product_estimate.h"
#include "primitiv/devices/opencl/product_source.h"
#include "primitiv/devices/opencl/product_trial.h"

namespace primitiv::devices::opencl {
namespace {

using Form = plan::Product::Form;

constexpr std::uintmax_t TUNING_BYTES = 4 << 20;
constexpr std::size_t KEPT_CHOICES = 4096;
constexpr std::size_t TUNED_SETTINGS = 24;
// Besides its epilogue's, with the operands of several steps.
constexpr std::size_t PRODUCT_PARAMETER_BYTES = 384;
// Kernels step past the end of a side, in 32 bits.
constexpr u32 LONGEST_SIDE = 0xffff0000;

// All that the speed of a setting depends on.
std::string problem_of(const plan::Step &step) {
  const plan::Product &p = *step.product;
  const Alignment aligned = alignment_of(step);
  std::string text =
      fmt::format("{}x{}x{} {}{} batches {}x{} form {} precision {} aligned {:d}{:d}", p.m, p.n, p.k,
                  p.a.transposed != 0 ? 'T' : 'N', p.b.transposed != 0 ? 'T' : 'N', p.batches[0], p.batches[1],
                  static_cast<int>(p.form), static_cast<int>(p.precision), aligned.a, aligned.b);
  text += fmt::format(" terms {}", step.loop.terms.size());
  if (p.form == Form::MATRIX) return text;
  for (const plan::Window &w : p.windows)
    text += fmt::format(" window {} {} {} {}", w.input, w.output, w.taps, w.stride);
  return text;
}

// It has no convolutions, and no strides that go backward.
bool clblast_applies(const plan::Product &p) {
  return p.form == Form::MATRIX &&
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
  const char *variable = std::getenv("PRIMITIV_TUNE");
  const std::string_view value = variable != nullptr ? variable : "";
  PRIMITIV_REQUIRE(value.empty() || value == "0" || value == "1", "PRIMITIV_TUNE must be 0 or 1, got '{}'", value);
  return value == "1" ? Policy::TUNE : Policy::ESTIMATE;
}

bool ProductChooser::is_verified(const plan::Step &step, const Setting &setting) {
  // CLBlast picks its kernels by size, so it is tried at the true one.
  const bool foreign = setting.tile.method == Tile::Method::CLBLAST;
  const std::string key = foreign ? "" : product_macros(queue_.hardware, step, setting);
  if (const auto found = verdicts_.find(key); found != verdicts_.end()) return found->second;
  Trial trial(queue_, foreign ? step : small_example(step, setting), Trial::Data::EXACT);
  bool correct = false;
  try {
    correct = trial.is_correct({setting.tile, std::min(setting.parts, 2U), setting.ending});
    last_failure_ = "its results are wrong";
  } catch (const Error &error) {
    last_failure_ = detail::message_of(error);
  }
  if (!correct)
    PRIMITIV_LOG(WARN, "products on {} avoid the setting '{}': {}", queue_.hardware.name, setting.name(),
                 last_failure_);
  if (!foreign) verdicts_[key] = correct;
  return correct;
}

std::optional<Setting> ProductChooser::tune(const plan::Step &step, const std::vector<Setting> &ranked) {
  Trial trial(queue_, step, Trial::Data::RANDOM);
  std::optional<Setting> best;
  double least = 0;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    const Setting &setting = ranked[i];
    // Beyond the likely ones, each tile is tried once, since the estimate knows only some devices well.
    const auto same_tile = [&](const Setting &other) { return other.tile == setting.tile; };
    if (i >= TUNED_SETTINGS && std::any_of(ranked.data(), &setting, same_tile)) continue;
    if (!is_verified(step, setting)) continue;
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

std::vector<Setting> ProductChooser::candidates(const plan::Step &step, const std::string &problem) {
  const plan::Product &product = *step.product;
  if (policy_ == Policy::CLBLAST && clblast_applies(product)) return {Setting()};
  std::vector<Setting> ranked = rank_settings(queue_.hardware, step, tiles_for(queue_.hardware, product.precision));
  if (clblast_applies(product)) ranked.emplace_back();
  // Timings vary between runs, and with the setting the order of a sum would.
  if (step.deterministic) return ranked;

  const std::string key = queue_.hardware.identity + problem;
  std::optional<std::string> stored = tuned_.load(key);
  if (!stored && policy_ == Policy::TUNE) {
    if (const auto best = tune(step, ranked)) tuned_.store(key, stored.emplace(best->name()));
  }
  if (stored)
    std::stable_partition(ranked.begin(), ranked.end(), [&](const Setting &x) { return x.name() == *stored; });
  return ranked;
}

Setting ProductChooser::choose(const plan::Step &step) {
  const plan::Product &p = *step.product;
  PRIMITIV_REQUIRE(std::max({p.m, p.n, p.k}) <= LONGEST_SIDE,
                   "OpenCL: a product's sides must be at most {}, got {}x{}x{}", LONGEST_SIDE, p.m, p.n, p.k);
  const std::string problem = problem_of(step),
                    key = fmt::format("{} {} {}", problem, step.deterministic, clblast_applies(p));
  if (const auto found = chosen_.find(key); found != chosen_.end()) return found->second;
  if (chosen_.size() >= KEPT_CHOICES) chosen_.clear();
  std::vector<Setting> settings = candidates(step, problem);
  // A driver may allow its kernels smaller groups than any tile needs, whatever it says of the device.
  if (!queue_.hardware.serial) settings.push_back(settings_for(queue_.hardware, p, {&serial_tile(), 1}).front());
  for (const Setting &setting : settings) {
    if (!is_verified(step, setting)) continue;
    PRIMITIV_LOG(DEBUG, "product {}: {}", problem, setting.name());
    return chosen_[key] = setting;
  }
  PRIMITIV_FAIL("OpenCL: no kernel computes a {}x{}x{} product on {}: {}", p.m, p.n, p.k, queue_.hardware.name,
                last_failure_);
}

std::optional<ProductLaunch> ProductChooser::prepare(std::span<const plan::Step> steps) {
  const Hardware &hardware = queue_.hardware;
  if (steps.size() > 1 && gpu::epilogue_source(steps, hardware.target()).parameter_bytes() + PRODUCT_PARAMETER_BYTES >
                              hardware.parameter_bytes) {
    return std::nullopt;
  }
  const plan::Step step = as_batch(steps);
  const Setting chosen = choose(step);
  if (steps.size() > 1 && chosen.tile.method == Tile::Method::CLBLAST) return std::nullopt;
  try {
    return ProductLaunch(queue_, steps, chosen);
  } catch (const Error &error) {
    // A long epilogue may take the registers that the group needed. Apart from the product, it takes few.
    if (chosen.ending == Setting::Ending::PARTIAL || chosen.tile.method == Tile::Method::CLBLAST) throw;
    const Setting apart{chosen.tile, chosen.parts, Setting::Ending::PARTIAL};
    if (!is_verified(step, apart)) throw;
    PRIMITIV_LOG(INFO, "an epilogue runs apart from its product: {}", detail::message_of(error));
    return ProductLaunch(queue_, steps, apart);
  }
}

}  // namespace primitiv::devices::opencl
