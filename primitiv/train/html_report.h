// A page with the curves of a training run.
#pragma once

#include <string>
#include <vector>

#include "primitiv/base/api.h"

namespace primitiv::nn {

/// One HTML file that needs no other file and runs no script. Names and titles are shown as text, whatever they hold.
class PRIMITIV_API HtmlReport {
 public:
  /// An empty page with this heading.
  explicit HtmlReport(std::string title = "Training report");

  /// Adds the curves of a stored run: the folder of a ScalarLog or its scalars.csv, or the checkpoint of a Run, of
  /// which it shows the history and the settings. Throws, naming the file, if it is none of these.
  void add_run(const std::string &path);
  /// Adds a curve over 1, 2, 3 and so on. `axis` says what those count, such as "epoch".
  void add_curve(const std::string &name, const std::vector<double> &values, const std::string &axis);
  /// Adds your own markup below the curves. It is not escaped.
  void add_html(const std::string &markup) { markup_ += markup; }

  /// The whole page. Curves of one name from several runs share a chart.
  std::string html() const;
  /// Writes the page atomically. Throws if it cannot.
  void save(const std::string &path) const;

 private:
  struct Curve {
    std::string name, run, axis;
    std::vector<double> x, y;
  };
  struct Fact {
    std::string run, name, value;
  };

  void add_log(const std::string &path, const std::string &run);
  void add_checkpoint(const std::string &path);

  std::string title_, markup_;
  std::vector<Curve> curves_;
  std::vector<Fact> facts_;
};

}  // namespace primitiv::nn
