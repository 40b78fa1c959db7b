// What a save refuses to write, so that the last good file stays.
#include <filesystem>

#include "test/io/files.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

namespace fs = std::filesystem;

class UsableFiles : public InFolder {
 protected:
  using Save = std::function<void(nn::Linear &, const std::string &)>;

  const std::vector<Save> saves = {[](nn::Linear &layer, const std::string &path) { layer.save(path); },
                                   [](nn::Linear &layer, const std::string &path) { layer.save(path, false); },
                                   [](nn::Linear &layer, const std::string &path) { layer.weight.save(path); },
                                   [](nn::Linear &layer, const std::string &path) { nn::save_pytorch(layer, path); },
                                   [](nn::Linear &layer, const std::string &path) {
                                     optimizers::SGD sgd;
                                     nn::Run(layer, sgd).save(path);
                                   },
                                   [](nn::Linear &layer, const std::string &path) {
                                     optimizers::SGD sgd;
                                     sgd.add(layer);
                                     Model empty;
                                     nn::Run(empty, sgd).save(path);
                                   }};
};

TEST_F(UsableFiles, DivergedWeightsReplaceNoFile) {
  for (const ElementType type : {ElementType::F32, ElementType::BF16, ElementType::F16}) {
    for (const Save &save : saves) {
      nn::Linear layer(3, 1, false);
      layer.cast(type);
      save(layer, file);
      const std::string good = contents_of(file);
      layer.weight.value().reset_by_vector({1, -NOT_A_NUMBER, 2});
      EXPECT_ERROR(save(layer, file), "holds NaN in 1 of 3 elements");
      EXPECT_ERROR(save(layer, folder / "new"), "holds NaN");
      layer.weight.value().reset_by_vector({INF, 1, -INF});
      EXPECT_ERROR(save(layer, file), "is infinite in 2 of 3 elements");
      EXPECT_EQ(contents_of(file), good);
      EXPECT_FALSE(fs::exists(folder / "new"));
    }
  }
}

TEST_F(UsableFiles, InfinitiesThatWereThereFromTheStartAreSaved) {
  for (const Save &save : saves) {
    write_file(file, "of another format");
    nn::Linear transitions(2, 1, false);
    transitions.weight.value().reset_by_vector({1, -INF});
    save(transitions, file);
    const std::string first = contents_of(file);
    transitions.weight.value().reset_by_vector({2, -INF});
    save(transitions, file);
    EXPECT_NE(contents_of(file), first);
  }
}

TEST_F(UsableFiles, AutosaveKeepsTheRunFromBeforeItsStatisticsDiverged) {
  nn::Linear layer(1, 1, false);
  optimizers::Adam adam;
  adam.add(layer);
  nn::Run run(layer, adam);
  nn::Autosave autosave(run, file, 0);
  const std::string good = contents_of(file);
  layer.weight.gradient().reset(1e30f);  // The weight stays finite, but would never move again.
  adam.update();
  EXPECT_ERROR((void)autosave.after_step(), "m2\" is infinite");
  layer.weight.gradient().reset(NOT_A_NUMBER);
  adam.update();
  EXPECT_ERROR((void)autosave.after_step(), "holds NaN");
  EXPECT_EQ(contents_of(file), good);
}

TEST_F(UsableFiles, WeightsThatWereNeverLoadedAreNeitherSavedNorTrained) {
  const nn::SkipInitialization skip;
  nn::Linear layer(2, 1, false);
  layer.cast(ElementType::BF16);
  for (const Save &save : saves) EXPECT_ERROR(save(layer, file), "never loaded");
  EXPECT_FALSE(fs::exists(file));
  optimizers::Adam adam;
  adam.add(layer);
  EXPECT_ERROR(adam.update(), "never loaded");
  EXPECT_ERROR(layer(functions::ones<Tensor>({2})), "never loaded");

  layer.weight.value().reset(2);
  adam.update();
  layer.save(file);
  EXPECT_EQ(io::read_safetensors(file).at("weight").to_floats(), Floats(2, 2));
}

TEST_F(UsableFiles, AValueOfAnotherShapeIsNeitherSavedNorTrained) {
  for (const Shape &shape : {Shape({1, 2}, 3), Shape({2}), Shape()}) {
    nn::Linear layer(2, 1, false);
    optimizers::SGD sgd;
    sgd.add(layer);
    nn::MovingAverage average(layer, 0.5f);
    layer.weight.value() = F::ones<Tensor>(shape);
    sgd.reset_gradients();
    const std::string message = "must keep its shape [1,2]x1, but was assigned a value of " + shape.to_string();
    for (const Save &save : saves) EXPECT_ERROR(save(layer, file), message);
    EXPECT_ERROR(sgd.update(), message);
    EXPECT_ERROR(average.update(), message);

    layer.weight.value() = F::ones<Tensor>({1, 2});
    sgd.update();
    EXPECT_EQ(layer.weight.value().to_vector(), Floats(2, 1));
  }
}

TEST_F(UsableFiles, SavingForPyTorchMakesAFolderAndSparesWhatItsLinkLeadsTo) {
  nn::Linear layer(1, 1, false), loaded(1, 1, false);
  nn::save_pytorch(layer, folder / "base/model/");
  const std::string base = folder / "base/model/model.safetensors", original = contents_of(base);
  fs::create_directory(folder / "tuned");
  fs::create_symlink(base, folder / "tuned/model.safetensors");
  layer.weight.value().reset(7);
  nn::save_pytorch(layer, folder / "tuned");
  EXPECT_EQ(contents_of(base), original);
  nn::load_pytorch(loaded, folder / "tuned");
  EXPECT_EQ(loaded.weight.value().to_float(), 7);

  EXPECT_ERROR(nn::save_pytorch(layer, base + "/"), base);
  layer.weight.value().reset(NOT_A_NUMBER);
  EXPECT_ERROR(nn::save_pytorch(layer, folder / "failed/"), "NaN");
  EXPECT_FALSE(fs::exists(folder / "failed"));
}

}  // namespace
}  // namespace primitiv::test
