// What all published models share: they come from a folder, and can be saved as one.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "primitiv/model/model.h"
#include "primitiv/models/api.h"

/// Published models, with generation and fine-tuning, in the optional library primitiv::models.
namespace primitiv::models {

class ModelFolder;

/// A model that was loaded from a folder of transformers or timm. Its parameters have their names, and lie on the
/// device that was the default then. It starts in evaluation mode.
class PRIMITIV_MODELS_API Pretrained : public Model {
 public:
  Pretrained(Pretrained &&) noexcept;
  Pretrained &operator=(Pretrained &&) noexcept;
  ~Pretrained() override;

  /// The folder that it was loaded from.
  const std::string &folder() const;
  /// Writes the weights, the configuration and the original's tokenizer into a folder, which is made if need be, and
  /// which transformers or timm loads. A weight gets `type`, or else the type that it was stored in. Each file is
  /// replaced atomically, and other files stay. Throws, writing nothing, if a weight is NaN or infinite in its type, or
  /// if the folder holds another model's file that would be taken for this one's.
  void save_pretrained(const std::string &folder, std::optional<ElementType> type = {}) const;

 protected:
  /// Reads all files of the folder but the weights.
  explicit Pretrained(const std::string &folder);

 private:
  friend class ModelFolder;

  std::unique_ptr<ModelFolder> source_;
};

}  // namespace primitiv::models
