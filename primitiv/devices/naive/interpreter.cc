// Computes each kind of instruction with plain loops. Sums are in double precision.
#include "primitiv/devices/naive/interpreter.h"

#if defined(__AVX512F__) && !defined(__clang__)  // With -march=native, GCC 12 warns about its own intrinsics.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <numeric>

#include "primitiv/plan/philox.h"

namespace primitiv::devices::naive {
namespace {

using namespace plan;
using Kind = Instruction::Kind;

/// The address of each position, in order.
std::vector<u32> addresses(const View &view) {
  std::vector<u32> all{view.offset};
  all.reserve(view.size());
  for (u32 axis = 0; axis < view.rank; ++axis) {
    const std::size_t lower = all.size();
    for (u32 i = 1; i < view.axes[axis].size; ++i) {
      for (std::size_t j = 0; j < lower; ++j) all.push_back(all[j] + i * view.axes[axis].stride);
    }
  }
  return all;
}

template <typename T>
std::vector<T> reduce(Op op, const Rows &rows, const std::vector<T> &x) {
  std::vector<T> result(rows.count());
  for (std::size_t row = 0; row < result.size(); ++row) {
    const T *first = &x[row % rows.inner + row / rows.inner * rows.inner * rows.length];
    double total = *first;
    for (std::size_t i = 1; i < rows.length; ++i) total = apply<double>(op, total, first[i * rows.inner], 0);
    result[row] = static_cast<T>(total);
  }
  return result;
}

template <typename T>
std::vector<T> sort(const Sorting &sorting, const std::vector<T> &x) {
  const auto is_less = [](T a, T b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  std::vector<T> result;
  std::vector<u32> order(sorting.length);
  for (std::size_t row = 0; row < sorting.rows; ++row) {
    const T *numbers = &x[row * sorting.length];
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](u32 i, u32 j) {
      return sorting.descending != 0 ? is_less(numbers[j], numbers[i]) : is_less(numbers[i], numbers[j]);
    });
    for (u32 i = 0; i < sorting.kept; ++i) result.push_back(encode_index(order[i]));
  }
  return result;
}

}  // namespace

template <typename T>
T apply(Op op, T a, T b, T c) {
  using std::cos, std::erf, std::exp, std::expm1, std::fabs, std::floor, std::log, std::log1p, std::pow, std::sin,
      std::sqrt, std::tan, std::tanh;
  constexpr T NO_INDEX = std::numeric_limits<T>::infinity();
  const auto choose = [](bool condition, T yes, T no) { return condition ? yes : no; };
  const auto index_code = [](T x) -> T {
    return x >= 0 && x < INDEX_LIMIT ? encode_index(static_cast<u32>(x)) : NO_INDEX;
  };
  const auto index_value = [](T x) { return x == NO_INDEX ? x : static_cast<T>(decode_index(static_cast<float>(x))); };
  const auto rounding = [](Type type) { return [type](T x) -> T { return rounded(type, static_cast<float>(x)); }; };
  const auto round_bf16 = rounding(Type::BF16), round_f16 = rounding(Type::F16), round_u8 = rounding(Type::U8);
  switch (op) {  // NOLINTBEGIN(bugprone-branch-clone)
#define PRIMITIV_ROW(name, arity, formula) \
  case Op::name: return formula;
    PRIMITIV_SCALAR_OPS(PRIMITIV_ROW)
#undef PRIMITIV_ROW
  }  // NOLINTEND(bugprone-branch-clone)
  return a;
}

/// Computes the columns from `columns.first` to `columns.second`, as sums over such a range of k.
template <typename T>
static void multiply_one(const Product &p, const T *a, const T *b, u32 batch, std::pair<u32, u32> columns,
                         std::pair<u32, u32> inner, std::vector<T> &result) {
  const auto element = [](const T *data, std::optional<std::size_t> at) -> double { return at ? data[*at] : 0; };
  constexpr u32 DEPTH = 64;  // Bounds the memory that patches take.
  const u32 width = columns.second - columns.first;
  Eigen::MatrixXd sum = Eigen::MatrixXd::Zero(p.m, width), left, right;
  for (u32 first = inner.first; first < inner.second && width > 0; first += std::min(DEPTH, inner.second - first)) {
    left.resize(p.m, std::min(DEPTH, inner.second - first));
    right.resize(left.cols(), width);
    for (u32 k = 0; k < left.cols(); ++k) {
      for (u32 i = 0; i < p.m; ++i) left(i, k) = element(a, p.a_address(i, first + k));
      for (u32 j = 0; j < width; ++j) right(k, j) = element(b, p.b_address(first + k, columns.first + j));
    }
    sum.noalias() += left * right;
  }
  for (u32 j = 0; j < width; ++j) {
    for (u32 i = 0; i < p.m; ++i) result[p.position(i, columns.first + j, batch)] = static_cast<T>(sum(i, j));
  }
}

template <typename T>
std::vector<T> multiply(const Product &p, const T *a, const T *b, const T *ends) {
  std::vector<T> result(std::size_t{p.m} * p.n * p.batch_count());
  std::pair<u32, u32> range{0, 0};
  for (u32 batch = 0; batch < p.batches[0] * p.batches[1]; ++batch) {
    const auto start = [&](const Matrix &matrix) {
      return batch % p.batches[0] * matrix.batch_strides[0] + batch / p.batches[0] * matrix.batch_strides[1];
    };
    if (p.is_ragged()) range = {range.second, decode_index(static_cast<float>(ends[batch]))};
    multiply_one(p, a + start(p.a), b + start(p.b), batch,
                 p.form == Product::Form::RAGGED_N ? range : std::pair(0U, p.n),
                 p.form == Product::Form::RAGGED_K ? range : std::pair(0U, p.k), result);
  }
  return result;
}

template <typename T>
Interpreter<T>::Interpreter(const Program &program, std::span<const u32> arguments)
    : program_(program),
      arguments_(arguments),
      last_reader_(program.size(), NONE),
      results_(program.size()),
      data_(program.size()) {
  for (auto id = static_cast<u32>(program.size()); id-- > 0;) {
    if (program[id].kept) last_reader_[id] = static_cast<u32>(program.size());
    if (last_reader_[id] == NONE) continue;
    for (const Operand &operand : program[id].operands) {
      if (operand.is_value() && last_reader_[operand.id] == NONE) last_reader_[operand.id] = id;
    }
  }
}

template <typename T>
std::size_t Interpreter<T>::peak_elements() const {
  std::vector<std::size_t> freed_after(program_.size());
  std::size_t alive = 0, peak = 0;
  for (u32 id = 0; id < program_.size(); ++id) {
    if (last_reader_[id] == NONE || program_[id].is_given()) continue;
    alive += program_[id].size;
    peak = std::max(peak, alive);
    if (last_reader_[id] < program_.size()) freed_after[last_reader_[id]] += program_[id].size;
    alive -= freed_after[id];
  }
  return peak;
}

template <typename T>
u32 Interpreter<T>::run(const std::function<const T *(u32)> &given) {
  u32 executed = 0;
  for (u32 id = 0; id < program_.size(); ++id) {
    const Instruction &instruction = program_[id];
    if (last_reader_[id] == NONE) continue;
    if (instruction.is_given()) {
      data_[id] = given(id);
      continue;
    }
    results_[id] = execute(instruction);
    if (instruction.op == Op::STOP_GRADIENT) results_[id] = held_.try_emplace(id, results_[id]).first->second;
    data_[id] = results_[id].data();
    ++executed;
    for (const Operand &operand : instruction.operands) {
      if (operand.is_value() && last_reader_[operand.id] == id) results_[operand.id] = std::vector<T>();
    }
  }
  return executed;
}

template <typename T>
std::vector<T> Interpreter<T>::read(const Operand &operand) const {
  if (operand.source == Operand::Source::CONSTANT) {
    return std::vector<T>(operand.view.size(), std::bit_cast<float>(arguments_[operand.id]));
  }
  std::vector<T> values;
  values.reserve(operand.view.size());
  for (const u32 address : addresses(operand.view)) {
    values.push_back(operand.is_value() ? data_[operand.id][address] : encode_index(address));
  }
  return values;
}

template <typename T>
std::vector<T> Interpreter<T>::execute(const Instruction &instruction) const {
  const auto &operands = instruction.operands;
  const Indexing &indexing = instruction.indexing;
  std::vector<T> result(instruction.size);
  if (instruction.kind == Kind::RANDOM) {
    for (u32 i = 0; i < result.size(); ++i) result[i] = uniform_draw(&arguments_[instruction.argument], i);
  } else if (instruction.kind == Kind::MAP) {
    std::vector<std::vector<T>> x;
    for (const Operand &operand : operands) x.push_back(read(operand));
    const std::vector<T> &a = x.front(), &b = x[x.size() / 2], &c = x.back();
    for (u32 i = 0; i < result.size(); ++i) result[i] = apply(instruction.op, a[i], b[i], c[i]);
  } else if (instruction.kind == Kind::REDUCE) {
    result = reduce(instruction.op, instruction.rows, read(operands[0]));
  } else if (instruction.kind == Kind::SORT) {
    result = sort(instruction.sorting, read(operands[0]));
  } else if (instruction.kind == Kind::GATHER) {
    const std::vector<u32> from = addresses(operands[0].view);
    const std::vector<T> codes = read(operands[1]);
    for (u32 i = 0; i < result.size(); ++i) {
      const u32 index = decode_index(static_cast<float>(codes[i]));
      if (index < indexing.bound) result[i] = data_[operands[0].id][from[i] + index * indexing.stride];
    }
  } else if (instruction.kind == Kind::SCATTER) {
    const std::vector<u32> to = addresses(instruction.targets[0]);
    const std::vector<T> base = read(operands[0]), added = read(operands[1]), codes = read(operands[2]);
    std::vector<double> sums(base.begin(), base.end());
    for (u32 i = 0; i < to.size(); ++i) {
      const u32 index = decode_index(static_cast<float>(codes[i]));
      if (index >= indexing.bound) continue;
      double &sum = sums[to[i] + index * indexing.stride];
      const double x = added[i];
      if (instruction.op == Op::ADD) {
        sum += x;
      } else {
        sum = instruction.op == Op::COPY || std::isnan(x) ? x : std::max(sum, x);
      }
    }
    result.assign(sums.begin(), sums.end());
  } else if (instruction.kind == Kind::ASSEMBLE) {
    for (u32 piece = 0; piece < operands.size(); ++piece) {
      const std::vector<u32> to = addresses(instruction.targets[piece]);
      const std::vector<T> values = read(operands[piece]);
      for (u32 i = 0; i < to.size(); ++i) result[to[i]] = values[i];
    }
  } else {
    const auto start = [&](std::size_t i) { return data_[operands[i].id] + operands[i].view.offset; };
    result = multiply(instruction.product, start(0), start(1), operands.size() > 2 ? start(2) : nullptr);
  }
  return result;
}

template float apply(Op, float, float, float);
template double apply(Op, double, double, double);
template std::vector<float> multiply(const Product &, const float *, const float *, const float *);
template class Interpreter<float>;
template class Interpreter<double>;

}  // namespace primitiv::devices::naive
