#include "mnist_report.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace {

using primitiv::io::LabelledImages;

constexpr std::size_t MISTAKES_SHOWN = 40;
constexpr const char *STYLE = R"(<style>
.mistake { display: inline-block; margin: 0 1em 1em 0; text-align: center; font-size: 13px }
.mistake img { width: 84px; image-rendering: pixelated }
.confusion { border-collapse: collapse; display: block; overflow-x: auto; white-space: nowrap }
.confusion td, .confusion th { width: 3em; padding: .4em; text-align: right }
</style>
)";

struct Answer {
  std::size_t image;
  unsigned label, guess;
  float belief, belief_in_label;
};

void write_confusion(std::ostream &out, const std::vector<Answer> &answers, unsigned classes) {
  std::vector<std::vector<unsigned>> counts(classes, std::vector<unsigned>(classes));
  unsigned most_wrong = 1;
  for (const Answer &answer : answers) {
    const unsigned count = ++counts.at(answer.label)[answer.guess];
    if (answer.label != answer.guess) most_wrong = std::max(most_wrong, count);
  }
  out << "<h2>Confusion matrix</h2><p>A row for each label, and a column for each guess.</p><table "
         "class='confusion'><tr><td>";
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
  out << STYLE << std::fixed << "<h2>Result</h2><p>" << answers.size() - mistakes.size() << " of " << answers.size()
      << " test images are classified correctly.</p>\n";
  write_confusion(out, answers, classes);

  std::ranges::stable_sort(mistakes, {}, &Answer::belief_in_label);
  mistakes.resize(std::min(mistakes.size(), MISTAKES_SHOWN));
  out << "<h2>Worst mistakes</h2><p>The images whose labels the model found least likely.</p>" << std::setprecision(0);
  for (const Answer &mistake : mistakes) {
    out << "<figure class='mistake'><img alt='test image " << mistake.image << "' src='" << picture(test, mistake.image)
        << "'><figcaption>label " << mistake.label << "<br>guess " << mistake.guess << ", " << 100 * mistake.belief
        << "%</figcaption></figure>\n";
  }

  primitiv::nn::HtmlReport page;
  page.add_curve("Training loss", losses, "epoch");
  page.add_curve("Test accuracy in percent", percents_right, "epoch");
  page.add_html(out.str());
  page.save(path);
}
