#include "primitiv/train/svg_chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace primitiv::detail {

namespace {

constexpr double WIDTH = 440, HEIGHT = 250, LEFT = 62, RIGHT = 420, TOP = 10, BOTTOM = 208;
constexpr std::size_t MAX_POINTS = 350, MAX_POINTS_WITH_DOTS = 40;

/// Larger values would overflow the arithmetic of an axis.
bool is_drawn(double value) { return std::abs(value) < 1e300; }

struct Range {
  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  double low = INFINITY, high = -INFINITY;
};

/// A count, of steps or epochs, is linear with whole ticks.
enum class Scale { COUNT, LINEAR, LOGARITHMIC };

/// Maps values to coordinates, and chooses round ones for the ticks.
class Axis {
 public:
  Axis(Range range, double start, double end, Scale scale)
      : is_logarithmic_(scale == Scale::LOGARITHMIC), start_(start), end_(end) {
    const bool is_count = scale == Scale::COUNT;
    if (range.low > range.high) range = {0, 1};
    low_ = scaled(range.low);
    high_ = scaled(range.high);
    if (high_ - low_ <= std::max(1e-9 * std::abs(high_), 1e-300)) {
      const double margin = std::max(is_count ? 1 : 1e-9, std::abs(high_) / 10);
      low_ -= margin;
      high_ += margin;
    }
    const double least_step = std::max((high_ - low_) / 5, is_count || is_logarithmic_ ? 1.0 : 0.0);
    const double power = std::pow(10, std::floor(std::log10(least_step))), factor = least_step / power;
    step_ = power * (factor <= 1 ? 1 : factor <= 2 ? 2 : factor <= 5 ? 5 : 10);
    if (is_count) return;
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::ceil(high_ / step_) * step_;
  }

  bool is_logarithmic() const { return is_logarithmic_; }
  double operator()(double value) const { return start_ + (end_ - start_) * (scaled(value) - low_) / (high_ - low_); }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (auto i = std::llround(std::ceil(low_ / step_ - 1e-6)); i * step_ <= high_ + 1e-6 * step_; ++i)
      values.push_back(is_logarithmic_ ? std::pow(10, i * step_) : i * step_);
    return values;
  }

 private:
  double scaled(double value) const { return is_logarithmic_ ? std::log10(value) : value; }

  bool is_logarithmic_;
  double start_, end_, low_, high_, step_;
};

std::string tick_text(double value) {
  const bool is_round_and_large = std::abs(value) >= 1e7 && std::stod(fmt::format("{:.2e}", value)) == value;
  return is_round_and_large ? fmt::format("{:.3g}", value) : fmt::format("{:.8g}", value);
}

/// Logarithmic if a linear scale would press at least half of the values flat against zero.
Scale scale_for(const std::vector<ChartLine> &lines, const Range &range) {
  std::size_t all = 0, flat = 0;
  for (const ChartLine &line : lines) {
    all += line.y.size();
    flat += std::ranges::count_if(line.y, [&](double value) { return value < range.high / 30; });
  }
  return range.low > 1e-300 && range.high > 100 * range.low && 2 * flat >= all ? Scale::LOGARITHMIC : Scale::LINEAR;
}

std::string draw_line(const ChartLine &line, const Axis &x, const Axis &y) {
  const std::size_t group = (line.x.size() + MAX_POINTS - 1) / MAX_POINTS;
  std::string path, band, dots;
  bool is_joined = false;
  for (std::size_t first = 0; first < line.x.size(); first += group) {
    const std::size_t end = std::min(first + group, line.x.size());
    Range range;
    double sum = 0, count = 0;
    for (const double value : line.y.subspan(first, end - first)) {
      if (!is_drawn(value)) continue;
      range.include(value);
      sum += value;
      ++count;
    }
    if (count > 0) {
      const double across = x((line.x[first] + line.x[end - 1]) / 2), down = y(sum / count);
      // "h0" with round caps shows a point that has gaps on both sides.
      path += fmt::format("{}{:.1f} {:.1f}{}", is_joined ? "L" : "M", across, down, is_joined ? "" : "h0");
      if (group > 1) band += fmt::format("M{:.1f} {:.1f}V{:.1f}", across, y(range.low), y(range.high));
      if (line.x.size() <= MAX_POINTS_WITH_DOTS) {
        dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'><title>{}: {:.6g}</title></circle>",
                            across, down, line.color, line.x[first], sum);
      }
    }
    is_joined = count > 0;
  }
  return fmt::format(
      "<path d='{0}' stroke='{1}' stroke-width='2' opacity='.25'/><path d='{2}' stroke='{1}' stroke-width='1.7' "
      "fill='none' stroke-linejoin='round' stroke-linecap='round'/>{3}",
      band, line.color, path, dots);
}

}  // namespace

std::string svg_chart(const std::vector<ChartLine> &lines, const std::string &title, const std::string &axis) {
  Range across, down;
  for (const ChartLine &line : lines) {
    across.include(line.x.front());
    across.include(line.x.back());
    for (const double value : line.y) {
      if (is_drawn(value)) down.include(value);
    }
  }
  const Axis x(across, LEFT + 8, RIGHT - 8, Scale::COUNT), y(down, BOTTOM, TOP, scale_for(lines, down));
  std::string svg = fmt::format("<svg viewBox='0 0 {} {}' role='img' aria-label='{}'>", WIDTH, HEIGHT, title);
  for (const double tick : y.ticks()) {
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/><text x='{}' y='{:.1f}' text-anchor='end'>{}</text>",
                       LEFT, y(tick), RIGHT, LEFT - 5, y(tick) + 4, tick_text(tick));
  }
  for (const double tick : x.ticks()) {
    svg +=
        fmt::format("<path d='M{0:.1f} {1}v4' stroke='#999'/><text x='{0:.1f}' y='{2}' text-anchor='middle'>{3}</text>",
                    x(tick), BOTTOM, BOTTOM + 18, tick_text(tick));
  }
  svg += fmt::format("<text x='{}' y='{}' text-anchor='middle'>{}{}</text>", (LEFT + RIGHT) / 2, HEIGHT - 6, axis,
                     y.is_logarithmic() ? " (values on a logarithmic scale)" : "");
  for (const ChartLine &line : lines) svg += draw_line(line, x, y);
  return svg + "</svg>";
}

}  // namespace primitiv::detail
