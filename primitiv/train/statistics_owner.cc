// A parameter's list of claims is replaced and never changed, so that restoring a ParameterState restores it too.
#include "primitiv/train/statistics_owner.h"

#include <algorithm>
#include <span>

#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

std::span<const StatisticsClaim> claims_on(Parameter &parameter) {
  const ParameterState::Claims &claims = ParameterState::claims_on(parameter);
  if (claims == nullptr) return {};
  return *claims;
}

}  // namespace

void StatisticsOwner::note_changes(const NamedTensors &before, Parameter &parameter) {
  for (const auto &[name, statistic] : ParameterState::statistics(parameter)) {
    const auto earlier = before.find(name);
    if (earlier == before.end() || TensorInternals::value(earlier->second) != TensorInternals::value(statistic))
      names_.insert(name);
  }
}

bool StatisticsOwner::holds(Parameter &parameter) const {
  bool is_in_place = false;
  for (const auto &[owner, set_aside] : claims_on(parameter)) {
    if (set_aside && owner->is_retired_) return false;  // A new claim frees that memory.
    is_in_place |= owner.get() == this && !set_aside;
  }
  return is_in_place;
}

bool StatisticsOwner::is_used_only_by_others(Parameter &parameter) const {
  bool has_live_user = false;
  for (const auto &[owner, set_aside] : claims_on(parameter)) {
    if (owner.get() == this) return false;
    has_live_user |= owner->rule_ == rule_ && !owner->is_retired_;
  }
  return has_live_user;
}

bool StatisticsOwner::claim(Parameter &parameter, Inherit inherit) {
  std::vector<StatisticsClaim> claims;
  const NamedTensors *own = nullptr;
  std::shared_ptr<const StatisticsOwner> holder;
  for (const StatisticsClaim &claim : claims_on(parameter)) {
    if (!claim.set_aside && claim.owner->rule_ == rule_) {
      holder = claim.owner;
    } else if (claim.set_aside && claim.owner.get() == this) {
      own = &*claim.set_aside;
    } else if (!claim.set_aside || !claim.owner->is_retired_) {
      claims.push_back(claim);
    }
  }
  const bool is_taken_over = holder != nullptr && holder.get() != this;
  if (is_taken_over) names_.insert(holder->names_.begin(), holder->names_.end());

  NamedTensors &statistics = ParameterState::statistics(parameter);
  const auto is_of_rule = [&](const auto &entry) { return owns(entry.first); };
  if (is_taken_over && !holder->is_retired_) {
    NamedTensors theirs;
    std::ranges::copy_if(statistics, std::inserter(theirs, theirs.end()), is_of_rule);
    claims.push_back({holder, std::move(theirs)});
  }
  const bool is_loaded = holder == nullptr && ParameterState::came_with_statistics(parameter);
  const bool is_refused = (is_taken_over && inherit != Inherit::ALL) || (is_loaded && inherit == Inherit::NOTHING);
  const bool has_dropped = (own != nullptr || is_refused) && std::erase_if(statistics, is_of_rule) > 0;
  if (own != nullptr) statistics.insert(own->begin(), own->end());

  const bool has_none = has_dropped && own == nullptr;
  claims.push_back({shared_from_this()});
  ParameterState::claims_on(parameter) = std::make_shared<const std::vector<StatisticsClaim>>(std::move(claims));
  return has_none;
}

}  // namespace primitiv::detail
