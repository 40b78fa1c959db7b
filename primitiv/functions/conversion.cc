#include "primitiv/functions/conversion.h"

#include "primitiv/functions/define.h"

namespace primitiv::functions {

using namespace detail;

template <NodeOrTensor Var>
Var cast(const Var &x, ElementType type) {
  const Typing result{storage_type("cast", type), typing_of(x).is_weak};
  return apply<Var>({"cast", x.shape(), TypeRule::exactly(result)}, autodiff::Cast{result.type}, {&x});
}
PRIMITIV_FOR_BOTH(cast, ElementType)

template <NodeOrTensor Var>
Var copy(const Var &x, Device *device) {
  Device *to = &Device::get_reference_or_default(device);
  return apply<Var>({"copy", x.shape(), {Promotion::REARRANGED}, to}, autodiff::CopyToDevice{to}, {&x});
}
PRIMITIV_FOR_BOTH(copy, Device *)

}  // namespace primitiv::functions
