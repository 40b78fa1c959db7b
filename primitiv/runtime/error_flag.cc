// How a runtime keeps its threads' error flags, and turns a raised one into an Error.
#include "primitiv/runtime/error_flag.h"

#include "primitiv/base/require.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::detail {

using plan::ErrorFlag;

Runtime::OpenCheck Runtime::begin_check(const plan::Check &check) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<ErrorFlag> &flag = watched_flags_[std::this_thread::get_id()].own;
  if (flag == nullptr) flag = std::make_shared<ErrorFlag>();
  if (is_lost(flag->status)) flag->status = {};
  return {flag->numbers.try_emplace(check, flag->numbers.size() + 1).first->second, flag->status};
}

void Runtime::end_check(ErrorFlag::Status status) {
  const std::lock_guard lock(mutex_);
  watched_flags_.at(std::this_thread::get_id()).own->status = std::move(status);
}

// Work that could not run has an error of its own.
bool Runtime::is_lost(const ErrorFlag::Status &status) const {
  const auto has_failed = [&](const plan::ValuePtr &value) {
    return value != nullptr && (value->state == Value::State::FAILED || dropped_work_of(*value) != nullptr);
  };
  return has_failed(status.first_failure) || has_failed(status.bad_value);
}

std::shared_ptr<ErrorFlag> Runtime::flag_of(const plan::Tape &tape) const {
  for (const auto &[owner, other] : tapes_) {
    const auto watched = &other == &tape ? watched_flags_.find(owner) : watched_flags_.end();
    if (watched != watched_flags_.end()) return watched->second.own;
  }
  return nullptr;
}

void Runtime::watch(const std::shared_ptr<ErrorFlag> &flag) {
  if (!flag->is_unreported_to(std::this_thread::get_id())) return;
  plan::WatchedFlags &watched = watched_flags_[std::this_thread::get_id()];
  if (flag != watched.own && std::ranges::count(watched.of_inputs, flag) == 0) watched.of_inputs.push_back(flag);
}

void Runtime::fetch(ErrorFlag &flag) {
  const ErrorFlag::Status status = std::exchange(flag.status, {});
  if (status.first_failure == nullptr || !flag.message.empty()) return;
  if (status.first_failure->state == Value::State::PENDING) run(*status.first_failure->tape);
  if (is_lost(status)) return;
  const auto number_in = [&](const Value &scalar) {
    float number = 0;
    download(scalar, scalar.offset, {&number, 1});
    return number;
  };
  const auto failure = static_cast<plan::u32>(number_in(*status.first_failure));
  for (const auto &[check, number] : flag.numbers) {
    if (number != failure) continue;
    const std::string rule = fmt::format(fmt::runtime(check.rule), fmt::arg("value", number_in(*status.bad_value)),
                                         fmt::arg("limit", check.limit));
    flag.message = fmt::format("{}: {}", check.operation, rule);
  }
}

void Runtime::report_watched_flags() {
  const std::thread::id self = std::this_thread::get_id();
  auto watched = watched_flags_.extract(self);
  if (watched.empty()) return;
  std::vector<std::shared_ptr<ErrorFlag>> &flags = watched.mapped().of_inputs;
  if (watched.mapped().own != nullptr) flags.insert(flags.begin(), watched.mapped().own);
  std::string message;
  for (const std::shared_ptr<ErrorFlag> &flag : flags) {
    fetch(*flag);
    if (!flag->is_unreported_to(self)) continue;
    flag->informed_threads.push_back(self);
    if (message.empty()) message = flag->message;
  }
  PRIMITIV_REQUIRE(message.empty(), "{}", message);
}

void Runtime::report_all_flags() {
  std::vector<std::shared_ptr<ErrorFlag>> flags;
  for (const auto &[thread, watched] : watched_flags_) {
    if (watched.own != nullptr) flags.push_back(watched.own);
  }
  for (const std::shared_ptr<ErrorFlag> &flag : flags) watch(flag);
  report_watched_flags();
}

void Runtime::report_failed_checks(const Value &read) {
  const std::lock_guard lock(mutex_);
  if (read.error_flag != nullptr) watch(read.error_flag);
  report_watched_flags();
}

}  // namespace primitiv::detail
