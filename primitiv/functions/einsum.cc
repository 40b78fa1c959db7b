#include "primitiv/functions/einsum.h"

#include <map>
#include <numeric>

#include "primitiv/functions/define.h"
#include "primitiv/functions/indexing.h"
#include "primitiv/functions/matmul.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/reductions.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using std::string;

bool has(const string &letters, char letter) { return letters.find(letter) != string::npos; }

/// The letters of each operand and of the result, and their sizes.
struct Equation {
  Equation(const string &text, const Shape &a_shape, const Shape &b_shape) {
    string plain = text;
    std::erase(plain, ' ');
    const std::size_t arrow = plain.find("->"), comma = plain.find(',');
    PRIMITIV_REQUIRE(comma < arrow, "einsum: the equation needs two operands, as in \"ij,jk->ik\", got \"{}\"", text);
    a = plain.substr(0, comma);
    b = plain.substr(comma + 1, arrow - comma - 1);
    name_dims(text, a, a_shape);
    name_dims(text, b, b_shape);
    if (arrow != string::npos) result = plain.substr(arrow + 2);
    for (const auto &[letter, size] : sizes) {
      if (arrow == string::npos && std::ranges::count(a + b, letter) == 1) result += letter;
    }
    const auto is_new = [&](char letter) { return sizes.contains(letter) && std::ranges::count(result, letter) == 1; };
    PRIMITIV_REQUIRE(result.size() <= Shape::MAX_DEPTH && std::ranges::all_of(result, is_new),
                     "einsum: the result needs at most 8 different letters of the operands, got \"{}\"", text);
  }

  void name_dims(const string &text, const string &letters, const Shape &shape) {
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    PRIMITIV_REQUIRE(
        letters.size() >= shape.depth() && letters.size() <= Shape::MAX_DEPTH &&
            std::ranges::all_of(letters, is_letter),
        "einsum: each of two operands needs a letter for each dim, and none for the batch, got \"{}\" of \"{}\" for {}",
        letters, text, shape.to_string());
    for (u32 dim = 0; dim < letters.size(); ++dim) {
      const u32 size = sizes.emplace(letters[dim], shape[dim]).first->second;
      PRIMITIV_REQUIRE(size == shape[dim], "einsum: a letter must have one size, got {} and {} for {} in \"{}\"", size,
                       shape[dim], letters[dim], text);
    }
  }

  /// The letters that are, or are not, in each of the three.
  string letters_in(bool in_a, bool in_b, bool in_result) const {
    string found;
    for (const char letter : a + b) {
      const bool fits = has(a, letter) == in_a && has(b, letter) == in_b && has(result, letter) == in_result;
      if (fits && !has(found, letter)) found += letter;
    }
    return found;
  }

  Shape shape_of(const string &letters) const {
    std::vector<u32> dims;
    for (const char letter : letters) dims.push_back(sizes.at(letter));
    return dims;
  }

  string a, b, result;
  std::map<char, u32> sizes;
};

/// `x` with the dims `wanted` in that order. Of a repeated letter it takes the diagonal, and the others it sums.
template <NodeOrTensor Var>
Var arranged(Var x, const string &letters, const string &wanted) {
  std::vector<u32> order;
  for (const char letter : wanted) order.push_back(letters.find(letter));
  for (auto dim = static_cast<u32>(letters.size()); dim-- > 0;) {
    const auto first = static_cast<u32>(letters.find(letters[dim]));
    if (first == dim && has(wanted, letters[dim])) continue;
    if (first == dim) {
      x = sum(x, dim);
    } else {
      std::vector<u32> diagonal(x.shape()[dim]);
      std::iota(diagonal.begin(), diagonal.end(), 0);
      const Shape along = Shape().resize_dim(first, x.shape()[dim]);
      x = gather(x, input_beside(x, input_ids_tensor(along, diagonal, &x.device())), dim);
    }
    order.push_back(dim);
  }
  return order.empty() ? x : permute_dims(x, order);
}

}  // namespace

template <NodeOrTensor Var>
Var einsum(const string &equation, const Var &a, const Var &b) {
  const Equation e(equation, a.shape(), b.shape());
  common_batch("einsum", a.shape(), b.shape());
  const string rows = e.letters_in(true, false, true), columns = e.letters_in(false, true, true);
  const string inner = e.letters_in(true, true, false), shared = e.letters_in(true, true, true);
  // The shared letters keep a dim each if there is room, since merging dims may take a copy.
  const bool has_room = shared.size() + 2 < Shape::MAX_DEPTH;
  const auto matrices = [&](const Var &x, const string &letters, const string &down, const string &across) {
    std::vector<u32> dims = has_room ? e.shape_of(shared).dims() : std::vector{e.shape_of(shared).size()};
    dims.insert(dims.begin(), {e.shape_of(down).size(), e.shape_of(across).size()});
    return reshape(arranged(x, letters, down + across + shared), Shape(dims));
  };
  const Var product = batched_matmul(matrices(a, e.a, rows, inner), matrices(b, e.b, inner, columns));
  const string letters = rows + columns + shared;
  return arranged(reshape(product, e.shape_of(letters)), letters, e.result);
}
template Node einsum(const string &, const Node &, const Node &);
template Tensor einsum(const string &, const Tensor &, const Tensor &);

}  // namespace primitiv::functions
