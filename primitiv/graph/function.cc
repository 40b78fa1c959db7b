#include "primitiv/graph/function.h"

#include "primitiv/base/require.h"

namespace primitiv::detail {

const Tensor &Function::external_value(u32 result) const {
  PRIMITIV_FAIL("{}: result {} does not live outside the graph", name, result);
}

std::string Function::label() const {
  const std::string attributes = describe_attributes();
  return attributes.empty() ? name : fmt::format("{}({})", name, attributes);
}

}  // namespace primitiv::detail
