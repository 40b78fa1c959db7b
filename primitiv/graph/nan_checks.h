// The checking mode. Each check reads its values back to the host, so it trusts no kernel of its own.
#pragma once

#include <atomic>
#include <span>

#include "primitiv/tensor/tensor.h"

namespace primitiv::detail {

enum class Checking : std::uint8_t { OFF, ON, UNREAD };
extern std::atomic<Checking> checking_mode;

/// Reads PRIMITIV_CHECK if nothing has set the mode yet.
bool settle_checking();
inline bool is_checking() {
  return checking_mode.load(std::memory_order_relaxed) != Checking::OFF && settle_checking();
}

/// Throws if a result of this operation on Tensors holds NaN. One that runs within another is left to the outer one.
void check_results(const char *name, std::span<const Tensor *const> arguments, std::span<const Tensor> results);
/// Throws if an optimizer has left a parameter with NaN.
void check_update(const Tensor &value, const Tensor &gradient);

}  // namespace primitiv::detail
