#include "primitiv/graph/apply.h"

#include "primitiv/graph/nan_checks.h"
#include "primitiv/graph/recording.h"

namespace primitiv::detail {

Typing typing_of(const Node &x) { return NodeInternals::output_of(x).typing; }

void apply_function(const Signature &signature, NewFunction function, std::span<const Node *const> arguments,
                    std::span<Node> results) {
  GraphState &state = arguments.empty() ? NodeInternals::state_of(Graph::get_reference_or_default(signature.graph))
                                        : NodeInternals::state_of(*arguments[0]);
  record(state, signature, function, arguments, results);
}

void apply_function(const Signature &signature, const Function &function, std::span<const Tensor *const> arguments,
                    std::span<Tensor> results) {
  if (signature.device == nullptr) require_one_device(signature.name, arguments);
  TypeInference inference(signature.types);
  for (const Tensor *x : arguments) inference.add(typing_of(*x));
  const Device &device = signature.device != nullptr ? *signature.device : arguments[0]->device();
  const Typing typing = inference.result(signature.name, device);

  const ops::Origin origin(signature.name);
  Forward call{.name = signature.name, .arguments = arguments, .type = typing.type};
  function.forward(call, results);
  round_to_result_type(results, typing);
  // Inside an Operator or an optimizer's rule, the check of that one's results reports a NaN.
  if (is_checking() && origin.is_outermost()) check_results(signature.name, arguments, results);
}

}  // namespace primitiv::detail
