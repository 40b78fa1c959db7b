// Recurrent layers, with the equations, gate order and parameter names of PyTorch's.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "primitiv/nn/layers.h"

namespace primitiv {
namespace nn {

struct RecurrentOptions {
  std::uint32_t layers = 1;
  float dropout = 0;           ///< Between layers, in training mode.
  bool bidirectional = false;  ///< Each layer also reads backwards, and puts those outputs after the forward ones.
};

/// What a recurrent layer carries from one call to the next: a {hidden} for each layer and, within it, each direction.
/// Empty means zeros. A GRU has no `c`.
template <NodeOrTensor Var>
struct RecurrentState {
  std::vector<Var> h, c;
};

}  // namespace nn

namespace detail {

class Recurrent : public Model {
 public:
  /// {inputs, length} gives the last layer's outputs, {hidden, length}, or {2 * hidden, length} if bidirectional.
  template <NodeOrTensor Var>
  Var operator()(const Var &x) {
    nn::RecurrentState<Var> state;
    return (*this)(x, state);
  }
  /// Starts from `state` and leaves the last one there. Throws, leaving it alone, if it does not fit.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, nn::RecurrentState<Var> &state);

 protected:
  enum class Cell { LSTM, GRU };
  Recurrent(Cell cell, std::uint32_t inputs, std::uint32_t hidden, const nn::RecurrentOptions &options);

 private:
  struct Weights {
    Parameter input, state, input_bias, state_bias;
  };

  template <NodeOrTensor Var>
  Var sweep(Weights &weights, const Var &x, bool backwards, Var &h, Var &c) const;

  Cell cell_;
  std::uint32_t hidden_, directions_;
  nn::Dropout dropout_;
  std::deque<Weights> weights_;
};

}  // namespace detail

namespace nn {

/// Long short-term memory. Its gates are in the order input, forget, cell, output.
class LSTM : public detail::Recurrent {
 public:
  LSTM(std::uint32_t inputs, std::uint32_t hidden, const RecurrentOptions &options = {})
      : Recurrent(Cell::LSTM, inputs, hidden, options) {}
};

/// The gated recurrent unit. Its gates are in the order reset, update, new.
class GRU : public detail::Recurrent {
 public:
  GRU(std::uint32_t inputs, std::uint32_t hidden, const RecurrentOptions &options = {})
      : Recurrent(Cell::GRU, inputs, hidden, options) {}
};

}  // namespace nn
}  // namespace primitiv
