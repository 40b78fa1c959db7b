// The checking mode, which stops at the first NaN. Each check reads its values back to the host, so it trusts no kernel
// of its own.
#pragma once

#include <atomic>
#include <span>

#include "primitiv/autodiff/operation.h"

namespace primitiv::detail {

struct GraphState;

enum class Checking : std::uint8_t { OFF, ON, UNREAD };
extern std::atomic<Checking> checking_mode;

/// Reads PRIMITIV_CHECK if nothing has set the mode yet.
bool read_checking_mode();
inline bool is_checking() {
  return checking_mode.load(std::memory_order_relaxed) != Checking::OFF && read_checking_mode();
}

/// Throws if a result of this operation on Tensors holds NaN.
void check_results(const char *name, std::span<const Tensor *const> arguments, std::span<const Tensor> results);
/// These two take an operation of a graph that has just run. They throw, with the path that led there, if a result
/// holds NaN, or a gradient is not finite.
void check_forward(GraphState &state, std::uint32_t id, std::span<const Tensor *const> xs,
                   std::span<const Tensor> results);
void check_backward(const GraphState &state, std::uint32_t id, const autodiff::Backward &call);
/// Throws if an optimizer has left a parameter with NaN.
void check_update(const Tensor &value, const Tensor &gradient);

}  // namespace primitiv::detail
