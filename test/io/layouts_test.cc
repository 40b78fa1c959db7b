// Checkpoints and state_dicts through each other's loaders, and the entries of tied parameters.
#include "primitiv/io/safetensors.h"
#include "test/io/files.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

using Layouts = InFolder;

/// Each of its shapes fits in both layouts.
struct Symmetric : Model {
  explicit Symmetric(const std::string &conv_name = "conv") {
    add(conv_name, conv);
    add("embedding", embedding);
    add("free", free);
  }
  std::vector<Floats> values() const {
    return {conv.weight.value().to_vector(), embedding.weight.value().to_vector(), free.value().to_vector()};
  }

  nn::Conv2d conv{3, 3, 3, {.bias = false}};
  nn::Embedding embedding{4, 4};
  Parameter free{{2, 2}, initializers::Normal(0, 1)};
};

TEST_F(Layouts, LoadPyTorchReadsACheckpointAsItWasSaved) {
  Symmetric saved("layers.0"), loaded("layers.0");
  optimizers::Adam adam;
  adam.add(saved);
  nn::Run(saved, adam).save(file);
  EXPECT_TRUE(nn::load_pytorch(loaded, file).ok());
  EXPECT_EQ(loaded.values(), saved.values());

  nn::Embedding tall(2, 3), wide(3, 2);
  tall.save(file);
  EXPECT_ERROR(nn::load_pytorch(wide, file), "misshapen");
}

TEST_F(Layouts, ModelLoadRefusesAStateDictThatFits) {
  Symmetric saved, loaded;
  const std::vector<Floats> before = loaded.values();
  nn::save_pytorch(saved, file);
  EXPECT_ERROR(loaded.load(file), "nn::load_pytorch");
  io::write_safetensors(file, io::read_safetensors(file));  // Now nothing says that it is PyTorch's.
  EXPECT_ERROR(loaded.load(file), "nn::load_pytorch");
  nn::save_pytorch(saved.conv, file);
  EXPECT_ERROR(loaded.conv.weight.load(file), "nn::load_pytorch");
  EXPECT_EQ(loaded.values(), before);

  for (const Shape &shape : {Shape({2, 2}), Shape({2, 3})}) {
    Parameter w(shape, counting(shape.size()));
    Model free;
    free.add("w", w);
    nn::save_pytorch(free, file);
    EXPECT_ERROR(free.load(file), "\"w\" may be in PyTorch's layout");
  }
}

TEST_F(Layouts, ModelLoadTakesAFileFromElsewhereThatCanBeReadInOneWayOnly) {
  nn::Linear square(2, 2), other(2, 2);
  nn::save_pytorch(square, file);
  other.load(file);
  EXPECT_EQ(other.weight.value().to_vector(), square.weight.value().to_vector());

  Symmetric saved;
  const auto expect_to_load = [&](const std::string &contents, bool has_tall_table) {
    Symmetric loaded;
    nn::Embedding tall(2, 3);
    if (has_tall_table) loaded.add("tall", tall);
    saved.save(file);
    std::map<std::string, io::Array> arrays = io::read_safetensors(file);
    if (has_tall_table) arrays["tall.weight"] = io::to_array(tall.weight.value());
    io::store_safetensors(file, arrays, contents);
    loaded.load(file);
    EXPECT_EQ(loaded.values(), saved.values());
  };
  expect_to_load("model", false);
  expect_to_load("", true);
  saved.free.add_stats("sum", {});
  expect_to_load("", false);
}

TEST_F(Layouts, AStatedLayoutIsNotSwappedForAnotherThatFits) {
  nn::Linear square(2, 2, false);
  io::write_safetensors(file, {{"weight", {ElementType::U8, {1, 2, 2}, {1, 2, 3, 4}}}});
  EXPECT_ERROR(nn::load_pytorch(square, file), "misshapen");
}

TEST_F(Layouts, AFreeWeightComesBackFromSavePyTorchButFromNoOtherFile) {
  for (const Shape &shape : {Shape({2, 2}), Shape({2, 3, 4}), Shape({2, 3, 4, 5})}) {
    Parameter weight(shape, counting(shape.size()));
    Model model;
    model.add("weight", weight);
    nn::save_pytorch(model, file);
    weight.value().reset(0);
    nn::load_pytorch(model, file);
    EXPECT_EQ(weight.value().to_vector(), counting(shape.size()));
    io::write_safetensors(file, io::read_safetensors(file));
    EXPECT_ERROR(nn::load_pytorch(model, file), "the layout of weight is not stated");
  }
}

TEST_F(Layouts, TheEntriesOfATiedParameterMustAgree) {
  Parameter w({}, {5});
  Model tied, inner;
  inner.add("w", w);
  tied.add("a", w);
  tied.add("b", inner);
  const io::Array one = {ElementType::U8, {}, {1}}, two = {ElementType::U8, {}, {2}};
  io::write_safetensors(file, {{"a", one}, {"b.w", two}});
  EXPECT_ERROR(tied.load(file), "\"a\" and \"b.w\" are one tied parameter in the model, but their values differ");
  EXPECT_ERROR(nn::load_pytorch(tied, file, {.strict = false}), "a and b.w are one tied parameter");

  Parameter p({}, {1}), q({}, {2});
  Model untied, untied_inner;
  untied_inner.add("w", q);
  untied.add("a", p);
  untied.add("b", untied_inner);
  optimizers::SGD sgd;
  nn::Run(untied, sgd).save(file);
  EXPECT_ERROR(nn::Run(tied, sgd).load(file), "tied");
  EXPECT_EQ(w.value().to_float(), 5);

  io::write_safetensors(file, {{"a", one}, {"b.w", one}, {"__stats__.a.m", one}, {"__stats__.b.w.m", two}});
  EXPECT_ERROR(tied.load(file), "their statistics differ");
  tied.load(file, false);
  EXPECT_EQ(w.value().to_float(), 1);

  io::write_safetensors(file, {{"a", two}, {"b.w", {ElementType::BF16, {}, {0, 0x40}}}});
  nn::load_pytorch(tied, file);
  EXPECT_EQ(w.value().to_float(), 2);
  io::write_safetensors(file, {{"b.w", one}});
  EXPECT_EQ(warnings_of([&] { tied.load(file); }), "");
  EXPECT_EQ(w.value().to_float(), 1);
}

}  // namespace
}  // namespace primitiv::test
