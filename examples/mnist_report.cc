#include "mnist_report.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "common/files.h"

namespace {

using primitiv::io::LabelledImages;

constexpr std::size_t MISTAKES_SHOWN = 40;
constexpr const char *HEAD = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Training report</title>
<style>
body { font: 15px sans-serif; color: #222; max-width: 56em; margin: 2em auto; padding: 0 1em }
figure { display: inline-block; margin: 0 1em 1em 0; text-align: center; font-size: 13px }
svg { width: 400px; max-width: 100% }
img { width: 84px; image-rendering: pixelated }
table { border-collapse: collapse }
td, th { width: 3em; padding: .4em; text-align: right }
</style>
)";

struct Answer {
  std::size_t image;
  unsigned label, guess;
  float belief, belief_in_label;
};

void write_curve(std::ostream &out, const char *title, const std::vector<double> &values, int decimals) {
  const auto [low, high] = std::ranges::minmax(values);
  const auto last = static_cast<double>(values.size() - 1);
  const auto x = [&](double epoch) { return last > 0 ? 70 + 310 * epoch / last : 225; };
  const auto y = [range = high - low, low = low](double value) {
    return range > 0 ? 180 - 165 * (value - low) / range : 98;
  };
  out << std::setprecision(decimals) << "<figure><svg viewBox='0 0 400 210' role='img' aria-label='" << title << "'>";
  for (const double value : {low, (low + high) / 2, high}) {
    out << "<path d='M60 " << y(value) << "H390' stroke='#ddd'/><text x='55' y='" << y(value) + 4
        << "' text-anchor='end'>" << value << "</text>";
  }
  std::ostringstream points;
  for (unsigned i = 0; i < values.size(); ++i) {
    points << x(i) << ',' << y(values[i]) << ' ';
    out << "<circle cx='" << x(i) << "' cy='" << y(values[i]) << "' r='3' fill='#26a'><title>" << values[i]
        << "</title></circle>";
    if (i % (values.size() / 11 + 1) == 0)
      out << "<text x='" << x(i) << "' y='203' text-anchor='middle'>" << i + 1 << "</text>";
  }
  out << "<polyline points='" << points.str() << "' fill='none' stroke='#26a' stroke-width='2'/></svg><figcaption>"
      << title << ", by epoch</figcaption></figure>\n";
}

void write_confusion(std::ostream &out, const std::vector<Answer> &answers, unsigned classes) {
  std::vector<std::vector<unsigned>> counts(classes, std::vector<unsigned>(classes));
  unsigned most_wrong = 1;
  for (const Answer &answer : answers) {
    const unsigned count = ++counts.at(answer.label)[answer.guess];
    if (answer.label != answer.guess) most_wrong = std::max(most_wrong, count);
  }
  out << "<h2>Confusion matrix</h2><p>A row for each label, and a column for each guess.</p><table><tr><td>";
  for (unsigned guess = 0; guess < classes; ++guess) out << "<th>" << guess;
  for (unsigned label = 0; label < classes; ++label) {
    out << "\n<tr><th>" << label;
    for (unsigned guess = 0; guess < classes; ++guess) {
      const unsigned count = counts[label][guess], lightness = 100 - 35 * count / most_wrong;
      out << "<td style='background:" << (guess == label ? "#cde" : "hsl(20,90%," + std::to_string(lightness) + "%)")
          << "'>" << count;
    }
  }
  out << "</table>\n";
}

// The image as a 32-bit BMP file within a URL.
std::string picture(const LabelledImages &data, std::size_t image) {
  const std::size_t rows = data.images.shape[1], columns = data.images.shape[2];
  std::ostringstream url;
  url << "data:image/bmp,BM" << std::hex << std::setfill('0');
  const auto put = [&](std::uint32_t word) {
    for (int shift = 0; shift < 32; shift += 8) url << '%' << std::setw(2) << (word >> shift & 255);
  };
  // The file's size and the pixels' offset; then the header's size, the width, the height (negative: the top row comes
  // first), one plane of 32 bits, and six unused fields.
  for (const std::size_t word : {54 + 4 * rows * columns, 0UL, 54UL, 40UL, columns, -rows, 1 + (32UL << 16)}) put(word);
  for (int i = 0; i < 6; ++i) put(0);
  for (std::size_t i = 0; i < rows * columns; ++i) put(~(data.images.bytes[image * rows * columns + i] * 0x010101U));
  return url.str();
}

}  // namespace

void Report::add_test_batch(const primitiv::Tensor &scores) {
  const std::vector<float> batch = primitiv::functions::softmax(scores, 0).to_vector();
  probabilities_.insert(probabilities_.end(), batch.begin(), batch.end());
}

void Report::write(const std::string &path, const LabelledImages &test, const std::vector<double> &losses,
                   const std::vector<double> &percents_right) const {
  const unsigned classes = probabilities_.size() / test.labels.size();
  std::vector<Answer> answers, mistakes;
  for (std::size_t i = 0; i < test.labels.size(); ++i) {
    const float *beliefs = &probabilities_[i * classes];
    const unsigned label = test.labels[i], guess = std::max_element(beliefs, beliefs + classes) - beliefs;
    answers.push_back({i, label, guess, beliefs[guess], beliefs[label]});
    if (guess != label) mistakes.push_back(answers.back());
  }
  std::ostringstream out;
  out << HEAD << std::fixed << "<h1>Training report</h1><p>" << answers.size() - mistakes.size() << " of "
      << answers.size() << " test images are classified correctly.</p>\n";
  if (!losses.empty()) {
    out << "<h2>Learning curves</h2>";
    write_curve(out, "Training loss", losses, 3);
    write_curve(out, "Test accuracy in percent", percents_right, 2);
  }
  write_confusion(out, answers, classes);

  std::ranges::stable_sort(mistakes, {}, &Answer::belief_in_label);
  mistakes.resize(std::min(mistakes.size(), MISTAKES_SHOWN));
  out << "<h2>Worst mistakes</h2><p>The images whose labels the model found least likely.</p>" << std::setprecision(0);
  for (const Answer &mistake : mistakes) {
    out << "<figure><img alt='test image " << mistake.image << "' src='" << picture(test, mistake.image)
        << "'><figcaption>label " << mistake.label << "<br>guess " << mistake.guess << ", " << 100 * mistake.belief
        << "%</figcaption></figure>\n";
  }
  out << "</html>\n";
  write_file(path, out.str());
}
