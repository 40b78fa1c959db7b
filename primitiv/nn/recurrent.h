// Recurrent layers, with the equations, gate order and parameter names of PyTorch's.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "primitiv/nn/layers.h"

namespace primitiv {
namespace nn {

/// The settings of LSTM and GRU.
struct RecurrentOptions {
  std::uint32_t layers = 1;    ///< How many layers are stacked.
  float dropout = 0;           ///< The rate of dropout between layers, in training mode.
  bool bidirectional = false;  ///< Each layer also reads backwards, and puts those outputs after the forward ones.
};

/// What a recurrent layer carries from one call to the next. Each member has a value {hidden} for each layer and,
/// within a layer, for each direction. An empty member stands for zeros.
template <NodeOrTensor Var>
struct RecurrentState {
  std::vector<Var> h;  ///< The hidden states.
  std::vector<Var> c;  ///< The cell states of an LSTM. A GRU has none.
};

}  // namespace nn

namespace detail {

/// The members that `nn::LSTM` and `nn::GRU` share.
class PRIMITIV_API Recurrent : public Model {
 public:
  /// Runs over a sequence {inputs, length} from a state of zeros. It gives the last layer's outputs: {hidden, length},
  /// or {2 * hidden, length} if it is bidirectional.
  template <NodeOrTensor Var>
  Var operator()(const Var &x) {
    nn::RecurrentState<Var> state;
    return (*this)(x, state);
  }
  /// Starts from `state`, and leaves the final state there. Throws, leaving it alone, if it does not fit.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, nn::RecurrentState<Var> &state);

 protected:
  /// The equations of one step.
  enum class Cell {
    LSTM,  ///< Long short-term memory.
    GRU,   ///< The gated recurrent unit.
  };
  /// For a layer with those equations.
  Recurrent(Cell cell, std::uint32_t inputs, std::uint32_t hidden, const nn::RecurrentOptions &options);

 private:
  struct Weights {
    Parameter input, state, input_bias, state_bias;
  };

  template <NodeOrTensor Var>
  Var run_direction(Weights &weights, const Var &x, bool backwards, Var &h, Var &c) const;

  Cell cell_;
  std::uint32_t hidden_, directions_;
  nn::Dropout dropout_;
  std::deque<Weights> weights_;
};

}  // namespace detail

namespace nn {

/// Long short-term memory. Its gates are in the order input, forget, cell, output.
class PRIMITIV_API LSTM : public detail::Recurrent {
 public:
  /// A layer from `inputs` to `hidden` features. Throws on a size of 0 or a setting out of range.
  LSTM(std::uint32_t inputs, std::uint32_t hidden, const RecurrentOptions &options = {})
      : Recurrent(Cell::LSTM, inputs, hidden, options) {}
};

/// The gated recurrent unit. Its gates are in the order reset, update, new.
class PRIMITIV_API GRU : public detail::Recurrent {
 public:
  /// A layer from `inputs` to `hidden` features. Throws on a size of 0 or a setting out of range.
  GRU(std::uint32_t inputs, std::uint32_t hidden, const RecurrentOptions &options = {})
      : Recurrent(Cell::GRU, inputs, hidden, options) {}
};

}  // namespace nn
}  // namespace primitiv
