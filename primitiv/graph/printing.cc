// Values and models as text.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "primitiv/base/table.h"
#include "primitiv/graph/debugging.h"
#include "primitiv/io/checkpoint.h"
#include "primitiv/io/layout.h"

namespace primitiv {
namespace {

constexpr std::size_t MOST_IN_FULL = 256;

class ValuePrinter {
 public:
  ValuePrinter(const Shape &shape, std::vector<double> values, int precision)
      : values_(std::move(values)), precision_(precision) {
    if (shape.has_batch()) axes_.push_back({shape.batch(), shape.volume()});
    for (std::uint32_t dim = 0; dim < shape.depth(); ++dim) axes_.push_back({shape[dim], shape.lower_volume(dim)});
    nest(0, 0);  // Finds the width.
  }

  std::string text() { return nest(0, 0); }

 private:
  struct Axis {
    std::size_t size, stride;
  };

  std::string nest(std::size_t depth, std::size_t offset) {
    if (depth == axes_.size()) {
      const double value = values_[offset];
      std::string number = fmt::format("{:>{}.{}g}", std::isnan(value) ? NAN : value, width_, precision_);
      width_ = number.size();
      return number;
    }
    const std::size_t inner = axes_.size() - 1 - depth, size = axes_[depth].size, edge = inner < 2 ? 3 : 1;
    const std::string gap = inner == 0 ? " " : std::string(inner == 1 ? 1 : 2, '\n') + std::string(depth + 1, ' ');
    std::string text = "[";
    for (std::size_t i = 0; i < size; ++i) {
      if (i > 0) text += gap;
      if (i == edge && size > 2 * edge && values_.size() > MOST_IN_FULL) {
        text += "..." + gap;
        i = size - edge;
      }
      text += nest(depth + 1, offset + i * axes_[depth].stride);
    }
    return text + "]";
  }

  std::vector<double> values_;
  int precision_;
  std::vector<Axis> axes_;
  std::size_t width_ = 1;
};

std::string type_suffix(ElementType type) {
  return type == ElementType::F32 ? "" : fmt::format(" {}", io::info(type).name);
}

template <NodeOrTensor Var>
std::ostream &print(std::ostream &out, const char *kind, const Var &x) {
  if (!x.valid()) return out << fmt::format("{} (invalid)", kind);
  constexpr int ID_DIGITS = 10;
  const auto printer = [&](const auto &elements, std::streamsize digits) {
    return ValuePrinter(x.shape(), {elements.begin(), elements.end()}, static_cast<int>(digits));
  };
  const std::string values = x.type() == ElementType::U32
                                 ? printer(x.to_ids(), ID_DIGITS).text()
                                 : printer(x.to_vector(), std::clamp<std::streamsize>(out.precision(), 1, 9)).text();
  const bool is_one_line = values.find('\n') == std::string::npos;
  return out << fmt::format("{} {}{}{}{}", kind, x.shape().to_string(), type_suffix(x.type()), is_one_line ? ' ' : '\n',
                            values);
}

}  // namespace

std::ostream &operator<<(std::ostream &out, const Tensor &x) { return print(out, "Tensor", x); }

std::ostream &operator<<(std::ostream &out, const Node &x) { return print(out, "Node", x); }

std::ostream &operator<<(std::ostream &out, const Model &model) {
  detail::Table rows = {{"parameter", "shape", "elements"}};
  std::unordered_map<const Parameter *, std::string> first_names;
  std::uint64_t total = 0, trainable = 0, bytes = 0;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    const std::string name = io::key_of(path);
    const auto [first, is_new] = first_names.emplace(parameter, name);
    if (!parameter->valid()) {
      rows.push_back({name, "", "", "no value yet"});
      continue;
    }
    const Shape shape = parameter->shape();
    const std::string note = !is_new ? "same as " + first->second : parameter->frozen() ? "frozen" : "";
    rows.push_back({name, fmt::format("[{}]{}", fmt::join(shape.dims(), ","), type_suffix(parameter->type())),
                    std::to_string(shape.size()), note});
    if (is_new) total += shape.size();
    if (is_new) bytes += parameter->value().allocated_size();
    if (is_new && !parameter->frozen()) trainable += shape.size();
  }
  return out << detail::to_text(std::move(rows), "<<><")
             << fmt::format("{} elements, {} trainable, {:.2f} MB", total, trainable, static_cast<double>(bytes) / 1e6);
}

}  // namespace primitiv
