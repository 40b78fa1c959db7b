// Writes a GradientReport as a sentence.
#include <fmt/ranges.h>

#include <ostream>

#include "primitiv/train/gradient_check.h"

namespace primitiv {
namespace {

std::string subject_of(const GradientReport &report) {
  const std::string name = report.name.empty() ? fmt::format("parameter {}", report.parameter) : report.name;
  return name + " " + report.shape.to_string();
}

}  // namespace

std::ostream &operator<<(std::ostream &out, const GradientReport &report) {
  out << (report.second_order ? "second derivatives" : "gradients");
  if (report.error <= 1 && !report.unchecked.empty()) {
    out << " are UNCHECKED: kinks or rounding allow no verdict on " << subject_of(report);
  } else if (report.in_training) {
    out << fmt::format(
        " DISAGREE between training, with its fused kernels, batches and rounding, and the plain computation that "
        "finite differences confirm; the worst is element {} of {}: training gave {:.7g}, the plain computation {:.7g}",
        report.element, subject_of(report), report.analytic, report.numeric);
  } else {
    out << fmt::format(
        " {} in {} comparisons; the worst is {} {} of {}: backward gave {:.7g}, finite differences {:.7g}",
        report.ok() ? "agree" : "DISAGREE", report.checked, report.in_double ? "element" : "direction", report.element,
        subject_of(report), report.analytic, report.numeric);
  }
  if (report.unchecked.size() > (report.error <= 1 ? 1 : 0))
    out << fmt::format("; unchecked parameters: {}", fmt::join(report.unchecked, ", "));
  if (report.kinks > 0) out << fmt::format("; {} left out at kinks", report.kinks);
  if (!report.in_double) out << " (in float along random directions, since the loss reads values on the host)";
  return out;
}

}  // namespace primitiv
