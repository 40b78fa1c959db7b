// Loads kernels from the disk cache, or compiles them in modules on several threads. On disk, a module's entry holds
// its binary. A kernel's entry holds the kernel's name within a module, and the key of that module's entry.
#include "primitiv/devices/gpu/compiler.h"

#include <fmt/format.h>

#include <algorithm>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/devices/gpu/compile_notice.h"
#include "primitiv/devices/thread_pool.h"

namespace primitiv::devices::gpu {
namespace {

constexpr std::uintmax_t DISK_BYTES = 256 << 20;
// Beyond this many, kernels that no plan uses are dropped from memory.
constexpr std::size_t KEPT_KERNELS = 1024;
constexpr double CYCLES_PER_MODULE = 1e9;

}  // namespace

Compiler::Compiler(Driver &driver)
    : driver_(driver),
      prelude_(prelude(driver.hardware.target())),
      disk_(DiskCache::user_folder("kernels"), DISK_BYTES) {}

std::shared_ptr<Kernel> Compiler::kernel(const std::string &key, const std::function<KernelSource()> &source) {
  auto found = kernels_.find(key);
  if (found == kernels_.end()) {
    if (kernels_.size() >= KEPT_KERNELS) {
      std::erase_if(kernels_, [](const auto &entry) { return entry.second.use_count() == 1 && entry.second->has_run; });
      loaded_.clear();
    }
    const Request request{source(), std::make_shared<Kernel>()};
    PRIMITIV_LOG(TRACE, "source of a kernel {}:\n{}{}", request.source.name, prelude_, request.source.text);
    if (!load(request)) requests_.push_back(request);
    found = kernels_.emplace(key, request.kernel).first;
  }
  if (found->second->handle == nullptr && found->second->failure.empty()) ++unbuilt_answers_;
  return found->second;
}

std::string Compiler::disk_key(const KernelSource &source) const {
  return fmt::format("{}{}\n{}{}", driver_.hardware.identity, source.registers, prelude_, source.text);
}

bool Compiler::load(const Request &request) try {
  const std::string entry = disk_.load(disk_key(request.source)).value_or("");
  const std::size_t space = entry.find(' ');
  if (space == std::string::npos) return false;
  const std::string module_key = entry.substr(space + 1);
  std::unique_ptr<Module> &module = loaded_[module_key];
  if (module == nullptr) {
    const std::optional<std::string> binary = disk_.load(module_key);
    if (!binary) return false;
    module = driver_.load(*binary, request.source.registers);
  }
  PRIMITIV_LOG(DEBUG, "kernel hit: loading {} from the cache", request.source.name);
  *request.kernel = module->kernel(entry.substr(0, space), request.source.local_bytes);
  return true;
} catch (const Error &error) {
  PRIMITIV_LOG(INFO, "the driver refused a stored kernel: {}", detail::message_of(error));
  return false;
}

void Compiler::build_requests() {
  std::vector<Request> requests = std::exchange(requests_, {});
  // The longest come first, so that no thread is left with one at the end.
  std::ranges::stable_sort(requests, std::greater(),
                           [](const Request &x) { return std::pair(x.source.registers, x.source.text.size()); });
  const auto [compilers, most_joined] = driver_.compiling();
  std::vector<Bundle> bundles;
  for (const Request &request : requests) {
    PRIMITIV_LOG(DEBUG, "kernel miss: compiling {}", request.source.name);
    const std::span<const Request> last = bundles.empty() ? std::span<const Request>() : bundles.back().requests;
    if (last.empty() || last.size() == most_joined || last[0].source.registers != request.source.registers) {
      bundles.push_back({{&request, 1}});
    } else {
      bundles.back().requests = {last.data(), last.size() + 1};
    }
  }
  const CompileNotice notice(driver_.hardware.name);
  const auto count = static_cast<u32>(bundles.size());
  cpu::ThreadPool(std::clamp(cpu::usable_cores(), 1U, compilers))
      .for_each(count, CYCLES_PER_MODULE * count, [&](u32, u32 i) { compile(bundles[i]); });
  for (Bundle &bundle : bundles) deliver(bundle);
}

void Compiler::compile(Bundle &bundle) const try {
  std::vector<const KernelSource *> sources;
  for (const Request &request : bundle.requests) sources.push_back(&request.source);
  bundle.source = join(prelude_, sources);
  bundle.module = driver_.compile(bundle.source.text, sources[0]->registers);
  for (std::size_t i = 0; i < sources.size(); ++i)
    *bundle.requests[i].kernel = bundle.module->kernel(bundle.source.names[i], sources[i]->local_bytes);
} catch (const std::exception &error) {
  bundle.failure = detail::message_of(error);
}

void Compiler::deliver(Bundle &bundle) {
  if (bundle.failure.empty()) {
    compilations_ += bundle.requests.size();
    // Some drivers compile only when a kernel is created, so the binary is taken after that.
    const std::string binary = bundle.module->binary();
    if (binary.empty()) return;
    const std::string module_key =
        fmt::format("{}{} {:016x}", driver_.hardware.identity, bundle.requests[0].source.registers,
                    std::hash<std::string>()(bundle.source.text));
    disk_.store(module_key, binary);
    for (std::size_t i = 0; i < bundle.requests.size(); ++i) {
      disk_.store(disk_key(bundle.requests[i].source), bundle.source.names[i] + " " + module_key);
    }
  } else if (bundle.requests.size() == 1) {
    *bundle.requests[0].kernel = {nullptr, 0, bundle.failure};
  } else {
    PRIMITIV_LOG(INFO, "kernels that failed together are built one by one: {}", bundle.failure);
    for (const Request &request : bundle.requests) {
      Bundle alone{{&request, 1}};
      compile(alone);
      deliver(alone);
    }
  }
}

}  // namespace primitiv::devices::gpu
