// The activation functions that configurations name.
#pragma once

#include "primitiv/functions/functions.h"
#include "primitiv/models/json.h"

namespace primitiv::models {

class Activation {
 public:
  /// Takes the names of transformers and timm, and throws on any other.
  Activation(const Json &setting, const std::string &usual) {
    const std::string name = setting.text(usual);
    if (name == "relu") {
      kind_ = Kind::RELU;
    } else if (name == "gelu") {
      kind_ = Kind::GELU;
    } else if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast" || name == "gelu_tanh") {
      kind_ = Kind::GELU_TANH;
    } else if (name != "silu" && name != "swish") {
      setting.refuse("relu, silu, gelu and its approximation by tanh");
    }
  }

  template <NodeOrTensor Var>
  Var operator()(const Var &x) const {
    if (kind_ == Kind::RELU) return functions::relu(x);
    if (kind_ == Kind::SILU) return functions::silu(x);
    return kind_ == Kind::GELU ? functions::gelu(x) : functions::gelu_tanh(x);
  }

 private:
  enum class Kind { RELU, SILU, GELU, GELU_TANH };

  Kind kind_ = Kind::SILU;
};

}  // namespace primitiv::models
