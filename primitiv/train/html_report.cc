#include "primitiv/train/html_report.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>
#include <numeric>

#include "primitiv/base/printable.h"
#include "primitiv/base/value_summary.h"
#include "primitiv/io/checkpoint.h"
#include "primitiv/io/scalar_table.h"
#include "primitiv/train/svg_chart.h"

namespace primitiv::nn {

namespace {

namespace fs = std::filesystem;

constexpr const char *HEAD = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>
body { font: 15px sans-serif; color: #222; max-width: 62em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24em, 100%), 1fr)); gap: 1.5em 2em }
.charts figure { margin: 0 }
.charts h3 { font-size: 1em; margin: 0 0 .4em }
.charts figcaption { font-size: 13px; color: #555 }
svg text { font-size: 12px; fill: #555 }
.facts td { padding: .2em 2em .2em 0 }
</style>
)";
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr const char *COLORS[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

std::string escaped(const std::string &text) {
  std::string markup;
  for (const char c : detail::printable(text)) {
    const bool is_special = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    markup += is_special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return markup;
}

std::string summary_of(const std::vector<double> &values) {
  const detail::ValueSummary summary(values);
  std::string text = fmt::format("last {:.5g}", values.back());
  if (summary.has_finite()) text += fmt::format(", least {:.5g}, greatest {:.5g}", summary.least, summary.greatest);
  if (summary.nans + summary.infinities > 0) text += fmt::format(", {} not finite", summary.nans + summary.infinities);
  return text;
}

std::vector<double> counting(std::size_t size) {
  std::vector<double> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

}  // namespace

HtmlReport::HtmlReport(std::string title) : title_(std::move(title)) {}

void HtmlReport::add_run(const std::string &path) {
  std::error_code unknown;
  const bool is_folder = fs::is_directory(path, unknown);
  const std::string file = is_folder ? (fs::path(path) / io::SCALARS_FILE).string() : path;
  HtmlReport added;
  io::naming_file("read", file, [&] {
    io::is_safetensors(io::InputFile(file)) ? added.add_checkpoint(file) : added.add_log(file, path);
  });
  std::ranges::move(added.curves_, std::back_inserter(curves_));
  std::ranges::move(added.facts_, std::back_inserter(facts_));
}

void HtmlReport::add_log(const std::string &path, const std::string &run) {
  std::map<std::string, std::size_t> positions;
  std::vector<std::map<std::uint64_t, double>> points;
  io::read_scalars(path, [&](const io::Scalar &scalar) {
    const auto [entry, is_new] = positions.try_emplace(scalar.name, points.size());
    if (is_new) points.emplace_back();
    std::map<std::uint64_t, double> &curve = points[entry->second];
    curve.insert_or_assign(curve.end(), scalar.step, scalar.value);
  });
  curves_.resize(points.size());
  for (const auto &[name, position] : positions) {
    Curve &curve = curves_[position] = {name, run, "step", {}, {}};
    for (const auto &[step, value] : points[position]) {
      curve.x.push_back(step);
      curve.y.push_back(value);
    }
  }
}

void HtmlReport::add_checkpoint(const std::string &path) {
  constexpr std::string_view HISTORY = "__run__.history.", SETTINGS = "__run__.settings.";
  // Only these small entries are read, since the weights may take gigabytes.
  io::SafetensorsReader reader((io::InputFile(path)));
  PRIMITIV_REQUIRE(reader.declared().contents.find(io::RUN_PART) != std::string::npos,
                   "it holds no run, as `nn::Run` saves one");
  for (const auto &[key, declared] : reader.declared().arrays) {
    const std::size_t prefix = key.starts_with(HISTORY)    ? HISTORY.size()
                               : key.starts_with(SETTINGS) ? SETTINGS.size()
                                                           : 0;
    if (prefix == 0) continue;
    const io::Array array = reader.read(key);
    PRIMITIV_REQUIRE(array.type == io::ElementType::F64, "its entry \"{}\" must be F64", key);
    if (array.bytes.empty()) continue;
    std::vector<double> values(array.bytes.size() / sizeof(double));
    std::memcpy(values.data(), array.bytes.data(), array.bytes.size());
    const std::string name = io::parameter_path(key.substr(prefix)).value_or(io::Path{key}).at(0);
    if (values.size() == 1) {
      facts_.push_back({path, name, fmt::format("{:.10g}", values[0])});
    } else {
      curves_.push_back({name, path, "entry", counting(values.size()), values});
    }
  }
}

void HtmlReport::add_curve(const std::string &name, const std::vector<double> &values, const std::string &axis) {
  if (!values.empty()) curves_.push_back({name, "", axis, counting(values.size()), values});
}

std::string HtmlReport::html() const {
  std::map<std::string, const char *> colors;  // By run.
  std::map<std::pair<std::string, std::string>, std::size_t> positions;
  std::vector<std::vector<const Curve *>> charts;
  for (const Curve &curve : curves_) {
    colors.try_emplace(curve.run, COLORS[colors.size() % std::size(COLORS)]);
    const auto [entry, is_new] = positions.try_emplace({curve.name, curve.axis}, charts.size());
    if (is_new) charts.emplace_back();
    charts[entry->second].push_back(&curve);
  }

  std::string page = fmt::format("{0}<title>{1}</title>\n<h1>{1}</h1>\n", HEAD, escaped(title_));
  if (curves_.empty() && facts_.empty() && markup_.empty()) page += "<p>Nothing has been recorded.</p>\n";
  if (!charts.empty()) page += "<h2>Learning curves</h2>\n<div class='charts'>\n";
  for (const std::vector<const Curve *> &chart : charts) {
    std::vector<detail::ChartLine> lines;
    std::string caption;
    for (const Curve *curve : chart) {
      lines.push_back({curve->x, curve->y, colors.at(curve->run)});
      caption += fmt::format("<div><span style='color:{}'>&#9679;</span> {}{}{}</div>", lines.back().color,
                             escaped(curve->run), curve->run.empty() ? "" : ": ", summary_of(curve->y));
    }
    const std::string name = escaped(chart[0]->name);
    page += fmt::format("<figure><h3>{}</h3>{}<figcaption>{}</figcaption></figure>\n", name,
                        detail::svg_chart(lines, name, escaped(chart[0]->axis)), caption);
  }
  if (!charts.empty()) page += "</div>\n";
  if (!facts_.empty()) page += "<h2>Single values</h2>\n<table class='facts'>\n";
  for (const Fact &fact : facts_)
    page += fmt::format("<tr><td>{}<td>{}<td>{}\n", escaped(fact.run), escaped(fact.name), fact.value);
  if (!facts_.empty()) page += "</table>\n";
  return page + markup_ + "</html>\n";
}

void HtmlReport::save(const std::string &path) const {
  const std::string page = html();
  io::naming_file("write", path, [&] {
    io::write_atomically(path, {{reinterpret_cast<const std::uint8_t *>(page.data()), page.size()}});
  });
}

}  // namespace primitiv::nn
