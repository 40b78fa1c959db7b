// The table of kernels for the instruction set that PRIMITIV_ISA names. The build compiles this file once for each,
// with Eigen's namespace renamed to match. Any other inline function that it left out of line, one of std:: say, could
// be chosen by the linker for the whole library; the test EigenKernels.ShareNoCode looks for them.
#include "primitiv/devices/eigen/kernels.h"

#include "primitiv/devices/eigen/attention_kernels.h"
#include "primitiv/devices/eigen/depthwise_kernels.h"
#include "primitiv/devices/eigen/loop_kernels.h"
#include "primitiv/devices/eigen/narrow_kernels.h"
#include "primitiv/devices/eigen/product_kernels.h"

namespace primitiv::cpu {
namespace PRIMITIV_ISA {

template <u32... TILE>
consteval Kernels make_kernels(const char *name, std::integer_sequence<u32, TILE...> /*tiles*/) {
#define PRIMITIV_ROW(name, arity, formula) apply<formulas::name, arity>,
  Kernels kernels{name,           LANES,          PANEL_PACKETS, {PRIMITIV_SCALAR_OPS(PRIMITIV_ROW)},
                  fold,           copy,           gather_lines,  scatter_lines,
                  draw,           widen,          narrow,        {},
                  gather_patches, multiply_vector};
#undef PRIMITIV_ROW
  ((kernels.multiply[TILE / PANEL_COLUMNS][TILE % PANEL_COLUMNS] =
        multiply<TILE / PANEL_COLUMNS + 1, TILE % PANEL_COLUMNS + 1>),
   ...);
  kernels.drop = drop;
  kernels.correlate = correlate;
  return kernels;
}

}  // namespace PRIMITIV_ISA

constinit const Kernels PRIMITIV_KERNELS = PRIMITIV_ISA::make_kernels(
    PRIMITIV_ISA_NAME, std::make_integer_sequence<u32, PRIMITIV_ISA::PANEL_PACKETS * PANEL_COLUMNS>());

}  // namespace primitiv::cpu
