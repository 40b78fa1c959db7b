// Tracks which optimizer a parameter's statistics (its optimizer state) belong to. They are stored in the parameter
// under names that all optimizers of one rule share, so without this a second Adam would start from the moments of the
// first.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "primitiv/model/parameter.h"

namespace primitiv::detail {

using NamedTensors = std::map<std::string, Tensor>;

/// Stands for one optimizer, and may outlive it.
class StatisticsOwner : public std::enable_shared_from_this<StatisticsOwner> {
 public:
  /// What an optimizer goes on from if it has no statistics of its own on a parameter. Those that the program has set
  /// by hand always stay.
  enum class Inherit {
    NOTHING,
    LOADED,  ///< Statistics from a file.
    ALL,     ///< Those, and what another optimizer has left in memory.
  };

  explicit StatisticsOwner(std::string rule) : rule_(std::move(rule)) {}

  /// Says that the optimizer is gone, so that nothing need be kept for it.
  void retire() { is_retired_ = true; }
  /// Learns the names of its statistics: those that the optimizer has added or changed since `before`.
  void note_changes(const NamedTensors &before, Parameter &parameter);

  /// Whether the parameter has this optimizer's statistics in place, so that `claim` would have nothing to do.
  bool holds(Parameter &parameter) const;
  /// Whether this optimizer has never used the parameter, and a live one of the same rule does.
  bool is_used_only_by_others(Parameter &parameter) const;
  /// Puts this optimizer's statistics in place, and sets those of a live one of the same rule aside for it. Returns
  /// true if it has removed statistics and had none to put there.
  bool claim(Parameter &parameter, Inherit inherit);

 private:
  bool owns(const std::string &name) const { return name.starts_with(rule_ + '.') || names_.contains(name); }

  std::string rule_;
  std::set<std::string> names_;
  bool is_retired_ = false;
};

/// That an optimizer has statistics on a parameter. For each rule, at most one claim has them in place.
struct StatisticsClaim {
  std::shared_ptr<const StatisticsOwner> owner;
  std::optional<NamedTensors> set_aside = {};
};

}  // namespace primitiv::detail
