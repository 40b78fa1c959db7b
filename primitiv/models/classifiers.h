// Published classifiers of texts and of images, and published encoders under a new last layer.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "primitiv/data/image_loader.h"
#include "primitiv/models/evaluation.h"
#include "primitiv/models/labelled_data.h"
#include "primitiv/models/pretrained.h"
#include "primitiv/text/tokenizer.h"

namespace primitiv::models {

class ClassifierHead;

/// What the two kinds of classifier share. Each takes a folder and a list of classes. Without classes, the folder must
/// hold a classifier, which is used as it is. With them the last layer is new, except for the classes that the stored
/// one has by name; if those are all of its classes, they also keep their order.
class PRIMITIV_MODELS_API Classifier : public Pretrained {
 public:
  Classifier(Classifier &&) noexcept;
  Classifier &operator=(Classifier &&) noexcept;
  ~Classifier() override;

  /// The names of the classes, in the order of the logits.
  const std::vector<std::string> &classes() const;
  /// The number of classes whose weights come from the folder.
  std::uint32_t known_classes() const;
  /// Turns labels that count through a data set's `names` into labels that count through `classes()`. If no name is one
  /// of the classes and all are numbers, those are taken for indices. Throws on a name that is neither.
  std::vector<std::uint32_t> own_labels(const std::vector<std::uint32_t> &labels,
                                        const std::vector<std::string> &names) const;

 protected:
  /// Reads all files of the folder but the weights.
  explicit Classifier(const std::string &folder);

 private:
  friend class ClassifierHead;

  std::unique_ptr<ClassifierHead> head_;
};

/// BERT, RoBERTa, XLM-RoBERTa, CamemBERT or DistilBERT, as in transformers' AutoModelForSequenceClassification.
class PRIMITIV_MODELS_API TextClassifier : public Classifier {
 public:
  /// Loads a folder of transformers with its tokenizer. Texts are cut to `max_length` tokens if the model could take
  /// more. Throws, naming the file and the setting, on anything that would change the result and is not implemented, if
  /// the weights do not fit the configuration, and if the classes are one, or repeat a name.
  explicit TextClassifier(const std::string &folder, const std::vector<std::string> &classes = {},
                          std::uint32_t max_length = 0);
  TextClassifier(TextClassifier &&) noexcept;
  TextClassifier &operator=(TextClassifier &&) noexcept;
  ~TextClassifier() override;

  /// The ids that the model reads for a text. Throws if it is not UTF-8.
  text::Ids encode(const std::string &text) const;
  /// The encoder's last layer, as {width, tokens} for the sequences one after another. They may differ in length.
  /// Throws unless there are some, and each has from one token to as many as the model has positions.
  template <NodeOrTensor Var>
  Var states(const std::vector<text::Ids> &sequences);
  /// {classes} with a sample for each sequence. With `recompute` each layer is evaluated again in the backward pass,
  /// which saves memory. Throws as `states` does.
  template <NodeOrTensor Var>
  Var logits(const std::vector<text::Ids> &sequences, bool recompute = false);
  /// A prediction for each text, in evaluation mode.
  std::vector<Prediction> predict(const std::vector<std::string> &texts);
  /// Compares the predictions with the labels. Throws as `own_labels` does.
  Evaluation evaluate(const LabelledTexts &samples);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The message for each file that could not be read, by its path.
using SkippedFiles = std::map<std::string, std::string>;

/// ViT or ResNet, from a folder of transformers or of timm.
class PRIMITIV_MODELS_API ImageClassifier : public Classifier {
 public:
  /// Images get `size` pixels each way, or else the model's own size. With classes or a size they are no longer cropped
  /// at the edges, and the saved folder says so. Throws as TextClassifier's constructor does.
  explicit ImageClassifier(const std::string &folder, const std::vector<std::string> &classes = {},
                           std::uint32_t size = 0);
  ImageClassifier(ImageClassifier &&) noexcept;
  ImageClassifier &operator=(ImageClassifier &&) noexcept;
  ~ImageClassifier() override;

  /// The width and height of the images that it reads.
  std::uint32_t size() const;
  /// The image resized and cropped as the folder says. Threads may call this at once.
  data::Image prepare(const data::Image &image) const;
  /// {classes} with a sample for each RGB image. Throws if a ViT is given another size than its own.
  template <NodeOrTensor Var>
  Var logits(const data::ImageBatch &images);
  /// A prediction for each file, in evaluation mode. Throws if one cannot be read, unless there is `skipped` to note
  /// it.
  std::vector<Prediction> predict(const std::vector<std::string> &paths, SkippedFiles *skipped = nullptr);
  /// Compares the predictions with the labels. Throws as `predict` and `own_labels` do.
  Evaluation evaluate(const data::ImageFiles &samples, SkippedFiles *skipped = nullptr);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether the folder's model is one for ImageClassifier. Throws if it has no config.json.
PRIMITIV_MODELS_API bool reads_images(const std::string &folder);

}  // namespace primitiv::models
