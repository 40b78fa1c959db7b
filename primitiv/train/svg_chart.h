// Drawing curves as SVG.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace primitiv::detail {

struct ChartLine {
  std::span<const double> x, y;  ///< Equally long and not empty, with `x` finite and ascending.
  const char *color;
};

/// An <svg> element. `title` and `axis` must already be escaped. Values that are not finite leave gaps. A line with
/// more points than the chart has room for is drawn as its mean, within a band from its least to its greatest value.
std::string svg_chart(const std::vector<ChartLine> &lines, const std::string &title, const std::string &axis);

}  // namespace primitiv::detail
