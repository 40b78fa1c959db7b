// The page that `mnist --report` writes.
#pragma once

#include <primitiv/primitiv.h>

class Report {
 public:
  // The final model's scores. Together the batches must be all the test images, in order.
  void add_test_batch(const primitiv::Tensor &scores);
  // One HTML file that needs no other: the learning curves, the confusion matrix and the worst mistakes.
  void write(const std::string &path, const primitiv::io::LabelledImages &test, const std::vector<double> &losses,
             const std::vector<double> &percents_right) const;

 private:
  std::vector<float> probabilities_;
};
