#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {

Tensor note_call(traced::Primitive primitive, std::vector<Tensor> operands, const Tensor &result) {
  detail::context.trace->push_back({std::move(primitive), std::move(operands), result});
  return result;
}

}  // namespace primitiv::ops
