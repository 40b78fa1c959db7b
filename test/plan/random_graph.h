// Grows a graph by random calls of the public functions.
#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "primitiv/graph/graph.h"
#include "primitiv/model/parameter.h"

namespace primitiv::test {

/// Numbers that depend on the seed alone.
class Dice {
 public:
  explicit Dice(std::uint32_t seed = 0) : generator_(seed) {}
  std::uint32_t seed() { return generator_(); }
  std::uint32_t below(std::size_t bound) { return generator_() % bound; }
  bool one_in(std::uint32_t count) { return below(count) == 0; }

 private:
  std::mt19937 generator_;
};

/// No choice depends on a computed value, so all devices get the same graph. Values stay moderate, and a function with
/// a kink is fed with exactly computed numbers, so that no rounding can put it on the other side.
class RandomGraph {
 public:
  using u32 = std::uint32_t;

  /// `seed` gives all data, ids and scalars. A large graph has sizes that span several tiles, blocks and threads.
  /// A typed one stores some inputs, parameters and results in 16 bits.
  RandomGraph(u32 seed, bool large, bool typed = false) : data_(seed), large_(large), typed_(typed) {}

  /// Starts afresh. The same two seeds give the same calls on other data; other `sizes` give them at other sizes.
  void begin(u32 structure, u32 sizes);
  void add_call();
  /// One of the latest nodes.
  Node any();
  /// A scalar that depends on all nodes in hand, which it lets go.
  Node loss();
  static Node loss_of(const Node &x);

  std::vector<float> floats(u32 count);
  std::map<std::string, Parameter> parameters;
  /// What has been called, for people.
  std::string text;

 private:
  struct Call;

  u32 size();
  template <NodeOrTensor Var>
  Var in_any_type(const Var &x);
  Node input(const Shape &shape);
  Node parameter(const Shape &dims);

  Dice structure_, sizes_, choices_, types_, data_;
  bool large_, typed_;
  u32 batch_ = 1;
  std::vector<Node> nodes_;
};

}  // namespace primitiv::test
