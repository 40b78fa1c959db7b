#include "primitiv/core/catalog.h"

#include "primitiv/core/access.h"

namespace primitiv::detail {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t word) { return std::rotl(hash, 23) + word * 0x9e3779b97f4a7c15; }

}  // namespace

std::size_t Catalog::Hash::operator()(const Form &form) const {
  std::uint64_t hash = form.shape.batch();
  for (ops::u32 dim = 0; dim < form.shape.depth(); ++dim) hash = mix(hash, form.shape[dim]);
  return hash;
}

std::size_t Catalog::Hash::operator()(const Words &words) const {
  std::uint64_t hash = 0;
  for (const std::uint64_t word : words) hash = mix(hash, word);
  return hash;
}

const Form &Catalog::form(const Shape &shape, Device &device) {
  Form form{shape, &device};
  if (const auto known = forms_.find(form); known != forms_.end()) return *known;
  const std::shared_ptr<Runtime> &runtime = Access::runtime(device);
  if (std::ranges::none_of(devices_, [&](const auto &known) { return known.first == &device; })) {
    devices_.emplace_back(&device, runtime);
  }
  form.may_be_batched = !shape.has_batch() && runtime->backend().wants_batches();
  return *forms_.insert(form).first;
}

Function &Catalog::source(Parameter &parameter) {
  ParameterSource *&known = sources_[&parameter];
  // Another parameter may have had this address.
  if (known == nullptr || known->parameter.get() != &parameter) {
    known = &static_cast<ParameterSource &>(keep(std::make_unique<ParameterSource>(parameter)));
  }
  return *known;
}

Function &Catalog::share(std::unique_ptr<Function> function, const Words &description) {
  Function *&known = shared_[description];
  if (known == nullptr) known = &keep(std::move(function));
  return *known;
}

std::vector<std::shared_ptr<Runtime>> Catalog::clear() {
  forms_.clear();
  sources_.clear();
  shared_.clear();
  functions_.clear();
  std::vector<std::shared_ptr<Runtime>> runtimes;
  for (const auto &[device, runtime] : std::exchange(devices_, {})) {
    if (auto alive = runtime.lock()) runtimes.push_back(std::move(alive));
  }
  return runtimes;
}

}  // namespace primitiv::detail
