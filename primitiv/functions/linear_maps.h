// Products and windows beyond those of 0.4. The batch rule holds for each.
#pragma once

#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// weight x + bias for every column: x {inputs, ...}, weight {outputs, inputs} and bias {outputs} give {outputs, ...}.
/// The bias may be absent. Throws if sizes disagree, or the bias has a batch.
template <NodeOrTensor Var>
Var linear(const Var &x, const Var &weight, const Var &bias = Var());

/// A matrix product for each index of the dims from 2 on: {m, k, ...} and {k, n, ...} give {m, n, ...}. Throws if the
/// inner sizes differ, or those of a further dim differ and neither is 1.
template <NodeOrTensor Var>
Var batched_matmul(const Var &a, const Var &b);

/// The mean of each window, in which padding counts as zeros. Shapes and errors are those of `max_pool2d`.
template <NodeOrTensor Var>
Var avg_pool2d(const Var &x, std::uint32_t window0, std::uint32_t window1, std::uint32_t padding0,
               std::uint32_t padding1, std::uint32_t stride0, std::uint32_t stride1);

/// The transpose of `conv2d` with these arguments: x {X0, X1, M} and w {K0, K1, C, M} give {Y0, Y1, C}, where
/// Y = (X - 1) stride + (K - 1) dilation + 1 - 2 padding + extra. Throws if channels differ, x has over 3 dims or w
/// over 4, a stride or dilation is 0, an extra is not below its stride, or the padding leaves nothing.
template <NodeOrTensor Var>
Var conv_transpose2d(const Var &x, const Var &w, std::uint32_t padding0, std::uint32_t padding1, std::uint32_t stride0,
                     std::uint32_t stride1, std::uint32_t dilation0, std::uint32_t dilation1, std::uint32_t extra0 = 0,
                     std::uint32_t extra1 = 0);

}  // namespace primitiv::functions
