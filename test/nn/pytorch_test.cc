// Whole models loaded from PyTorch, whose sizes are read from the fixtures, and the loader's report.
#include <deque>
#include <filesystem>

#include "test/io/files.h"
#include "test/nn/recorded.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(WholeModels);
PRIMITIV_TEST_ON_DEVICES(StateDicts);

struct ConvNorm {
  ConvNorm(Model &owner, const std::string &conv_name, const std::string &norm_name, u32 inputs, u32 outputs, u32 size,
           u32 stride)
      : conv(inputs, outputs, size, {.stride = stride, .padding = size / 2, .bias = false}), norm(outputs) {
    owner.add(conv_name, conv);
    owner.add(norm_name, norm);
  }
  Tensor operator()(const Tensor &x) { return norm(conv(x)); }

  nn::Conv2d conv;
  nn::BatchNorm norm;
};

struct BasicBlock : Model {
  BasicBlock(u32 inputs, u32 outputs)
      : first(*this, "conv1", "bn1", inputs, outputs, 3, outputs / inputs),
        second(*this, "conv2", "bn2", outputs, outputs, 3, 1) {
    if (inputs != outputs) downsample.emplace(*this, "downsample.0", "downsample.1", inputs, outputs, 1, 2);
  }
  Tensor operator()(const Tensor &x) {
    return F::relu(second(F::relu(first(x))) + (downsample ? (*downsample)(x) : x));
  }

  ConvNorm first, second;
  std::optional<ConvNorm> downsample;
};

void expect_to_save_as(const Model &model, const Recorded &state) {
  const TemporaryFolder folder;
  nn::save_pytorch(model, folder / "saved");
  const auto saved = io::read_safetensors(folder / "saved");
  for (const auto &[key, entry] : io::read_safetensors(state.path())) {
    if (key.ends_with("num_batches_tracked")) continue;
    EXPECT_EQ(saved.at(key).shape, entry.shape) << key;
    EXPECT_TRUE(near(saved.at(key).to_floats(), entry.to_floats(), 0)) << key;
  }
}

TEST_P(WholeModels, ResNet18) {
  const Recorded state("resnet18"), results("resnet18_results");
  const u32 width = state.at("bn1.weight").values.size();
  const Array x = results.at("x"), y = results.at("y");
  Model model;
  ConvNorm stem(model, "conv1", "bn1", 3, width, 7, 2);
  std::deque<BasicBlock> blocks;
  for (u32 i = 0; i < 8; ++i) {
    blocks.emplace_back(width << (i > 0 ? (i - 1) / 2 : 0), width << (i / 2));
    model.add("layer" + std::to_string(i / 2 + 1) + "." + std::to_string(i % 2), blocks.back());
  }
  nn::Linear fc(8 * width, y.shape[0]);
  model.add("fc", fc);
  nn::load_pytorch(model, state.path());
  expect_to_save_as(model, state);
  model.set_training(false);

  Tensor h = F::max_pool2d(F::relu(stem(tensor(x.shape, x.values))), 3, 3, 1, 1, 2, 2);
  for (BasicBlock &block : blocks) h = block(h);
  h = F::avg_pool2d(h, h.shape()[0], h.shape()[1], 0, 0, 1, 1);
  EXPECT_TRUE(holds(fc(F::flatten(h)), y.shape, y.values, PYTORCH_TOLERANCE));
}

TEST_P(WholeModels, LstmLanguageModel) {
  const Recorded state("lstm"), results("lstm_results");
  const u32 width = state.at("encoder.weight").shape[0];
  const Array x = results.at("x"), y = results.at("y");
  nn::Embedding encoder(y.shape[0], width);
  nn::LSTM rnn(width, width, {.layers = 2, .dropout = 0.5});
  nn::Linear decoder(width, y.shape[0]);
  Model model;
  model.add("encoder", encoder);
  model.add("rnn", rnn);
  model.add("decoder", decoder);
  nn::load_pytorch(model, state.path());
  expect_to_save_as(model, state);
  model.set_training(false);
  const Tensor logits = decoder(rnn(encoder.lookup<Tensor>(Ids(x.values.begin(), x.values.end()), x.shape[0])));
  EXPECT_TRUE(holds(logits, y.shape, y.values, PYTORCH_TOLERANCE));
}

io::Array bytes(const std::vector<std::size_t> &shape, const std::vector<std::uint8_t> &values) {
  return {io::ElementType::U8, shape, values};
}

TEST_P(StateDicts, ListWhatDoesNotMatchAndLoadAllOrNothing) {
  const TemporaryFolder folder;
  io::write_safetensors(folder / "state", {{"a.weight", bytes({2, 3}, {1, 2, 3, 4, 5, 6})},
                                           {"b.weight", bytes({3, 2}, {1, 2, 3, 4, 5, 6})},
                                           {"c.weight", bytes({}, {1})}});
  nn::Linear a(3, 2), b(3, 2, false);
  Model model;
  model.add("a", a);
  model.add("b", b);
  const Floats a_before = a.weight.value().to_vector(), b_before = b.weight.value().to_vector();
  EXPECT_ERROR(nn::load_pytorch(model, folder / "state"),
               "missing: a.bias; unexpected: c.weight; misshapen: b.weight ([3,2] does not fit [2,3]x1)");
  EXPECT_ERROR(nn::load_pytorch(model, folder / "absent"), "absent");
  EXPECT_ERROR(nn::load_pytorch(model, folder / "state",
                                {.strict = false, .rename = [](const std::string &) { return "a.weight"; }}),
               "both");
  EXPECT_EQ(a.weight.value().to_vector(), a_before);

  const nn::PyTorchReport report = nn::load_pytorch(model, folder / "state", {.strict = false});
  EXPECT_FALSE(report.ok());
  EXPECT_EQ(report.missing, std::vector<std::string>{"a.bias"});
  EXPECT_TRUE(near(a.weight.value(), {1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(b.weight.value().to_vector(), b_before);
}

TEST_P(StateDicts, ReverseTheAxesOfFreeParametersAndFillTiedOnesOnce) {
  const TemporaryFolder folder;
  io::write_safetensors(folder / "state", {{"positions", bytes({1, 2, 3}, {1, 2, 3, 4, 5, 6})}});
  devices::Naive other;
  Parameter positions({3, 2}, initializers::Constant(0), other), invalid;
  Model model, inner;
  inner.add("tied", positions);
  model.add("positions", positions);
  model.add("inner", inner);
  EXPECT_TRUE(nn::load_pytorch(model, folder / "state").ok());
  EXPECT_TRUE(holds(positions.value(), {3, 2}, counting(6)));
  EXPECT_EQ(&positions.device(), &other);
  model.add("late", invalid);
  EXPECT_ERROR(nn::load_pytorch(model, folder / "state"), "late is invalid");
}

TEST_P(StateDicts, ATiedEmbeddingKeepsItsLayoutUnderAnyName) {
  const TemporaryFolder folder;
  io::write_safetensors(folder / "state", {{"head.weight", bytes({2, 2}, {1, 2, 3, 4})}});
  nn::Embedding embedding(2, 2);
  Model model;
  model.add("embed", embedding);
  Model head;
  head.add("weight", embedding.weight);
  model.add("head", head);
  EXPECT_EQ(warnings_of([&] { nn::load_pytorch(model, folder / "state"); }), "");
  EXPECT_TRUE(near(embedding.lookup<Tensor>({1}), {3, 4}));
}

TEST_P(StateDicts, AFreeParameterIsToldItsLayoutWhereTheShapeCannotShowIt) {
  const TemporaryFolder folder;
  io::write_safetensors(folder / "state", {{"weight", bytes({2, 2}, {1, 2, 3, 4})},
                                           {"w", bytes({2, 2}, {1, 2, 3, 4})},
                                           {"k", bytes({1, 1, 2, 2}, {1, 2, 3, 4})}});
  Parameter weight({2, 2}, Floats(4)), w({2, 2}, Floats(4)), k({2, 2}, Floats(4));
  Model model;
  model.add("weight", weight);
  model.add("w", w);
  model.add("k", k);
  const auto load = [&] { nn::load_pytorch(model, folder / "state"); };
  EXPECT_ERROR(load(), "the layout of weight is not stated");
  EXPECT_TRUE(near(weight.value(), Floats(4)));

  weight.set_pytorch_layout(Parameter::Layout::REVERSED);
  w.set_pytorch_layout(Parameter::Layout::MATRIX);
  k.set_pytorch_layout(Parameter::Layout::KERNEL);
  EXPECT_EQ(warnings_of(load), "");
  EXPECT_TRUE(near(weight.value(), {1, 2, 3, 4}));
  EXPECT_TRUE(near(w.value(), {1, 3, 2, 4}));
  EXPECT_TRUE(near(k.value(), {4, 3, 2, 1}));
}

// GPT-2 stores its matrices as [inputs, outputs].
TEST_P(StateDicts, TransposedMatricesCastDoubtOnTheSquareOnes) {
  const TemporaryFolder folder;
  io::write_safetensors(folder / "state", {{"wide.weight", bytes({2, 3}, {1, 2, 3, 4, 5, 6})},
                                           {"square.weight", bytes({2, 2}, {1, 2, 3, 4})}});
  nn::Linear wide(2, 3, false), square(2, 2, false);
  Model model;
  model.add("wide", wide);
  model.add("square", square);
  EXPECT_ERROR(nn::load_pytorch(model, folder / "state"), "wide.weight would fit transposed");
  EXPECT_ERROR(nn::load_pytorch(model, folder / "state", {.strict = false}),
               "the square square.weight may be stored transposed");

  for (nn::Linear *layer : {&wide, &square}) layer->weight.set_pytorch_layout(Parameter::Layout::REVERSED);
  nn::load_pytorch(model, folder / "state");
  EXPECT_TRUE(near(wide(tensor({2}, {1, 10})), {41, 52, 63}));
  EXPECT_TRUE(near(square(tensor({2}, {1, 10})), {31, 42}));
}

TEST_P(StateDicts, AnEntryThatNoTensorCanHoldMattersOnlyIfItIsNeeded) {
  const TemporaryFolder folder;
  const std::string file = write_file(
      folder / "state",
      safetensors_file(
          R"({"f8":{"dtype":"F8_E4M3","shape":[3],"data_offsets":[0,3]},"none":{"dtype":"F32","shape":[0],"data_offsets":[3,3]},)"
          R"("weight":{"dtype":"U8","shape":[1,2],"data_offsets":[3,5]}})",
          "abc\3\4"));
  nn::Linear layer(2, 1, false);
  EXPECT_EQ(nn::load_pytorch(layer, file, {.strict = false}).unexpected, (std::vector<std::string>{"f8", "none"}));
  EXPECT_TRUE(near(layer.weight.value(), {3, 4}));
  const auto rename = [](const std::string &key) { return key == "f8" ? "weight" : ""; };
  EXPECT_ERROR(nn::load_pytorch(layer, file, {.rename = rename}), "unsupported dtype F8_E4M3");

  std::map<std::string, Tensor> tensors;
  const std::string warnings = warnings_of([&] { tensors = io::read_tensors(file); });
  EXPECT_CONTAINS(warnings, "\"f8\"");
  EXPECT_CONTAINS(warnings, "\"none\"");
  EXPECT_EQ(tensors.size(), 1);
  EXPECT_TRUE(near(tensors.at("weight"), {3, 4}));
}

TEST_P(StateDicts, AFolderHoldsOneFileOrShardsInAnyFloatType) {
  const TemporaryFolder folder;
  nn::Linear layer(2, 1);
  EXPECT_ERROR(nn::load_pytorch(layer, folder.path()), "neither model.safetensors nor model.safetensors.index.json");
  io::write_safetensors(folder / "a.safetensors", {{"weight", {ElementType::BF16, {1, 2}, {0xc0, 0x3f, 0x00, 0xc0}}}});
  io::write_safetensors(folder / "b.safetensors", {{"bias", {ElementType::F16, {1}, {0x00, 0x34}}}});
  EXPECT_ERROR(nn::load_pytorch(layer, folder.path()), "name one of a.safetensors, b.safetensors");
  const auto load_with_index = [&](const std::string &text) {
    write_file(folder / "model.safetensors.index.json", text);
    nn::load_pytorch(layer, folder.path());
  };
  load_with_index(R"({"metadata":{"format":"pt"},"weight_map":{"weight":"a.safetensors","bias":"b.safetensors"}})");
  EXPECT_ERROR(load_with_index(R"({"weight_map":{"weight":"a.safetensors","bias":"c"}})"), "/c\": No such file");
  EXPECT_ERROR(load_with_index(R"({"weight_map":{"weight":"../a"}})"), "a shard must be a file beside it");
  EXPECT_ERROR(load_with_index(R"({"weight_map":)"), "not valid JSON");
  EXPECT_ERROR(load_with_index(std::string(100, '[')), "nested at most 16 deep");
  EXPECT_TRUE(near(layer.weight.value(), {1.5, -2}, 0));
  EXPECT_TRUE(near(layer.bias.value(), {0.25}, 0));
  EXPECT_EQ(layer.weight.type(), ElementType::F32);

  io::write_safetensors(folder / "model.safetensors", {{"weight", bytes({1, 2}, {1, 2})}, {"bias", bytes({1}, {3})}});
  nn::load_pytorch(layer, folder.path());
  EXPECT_TRUE(near(layer.weight.value(), {1, 2}));
}

TEST_P(StateDicts, APickleGetsAdviceAndADamagedFileChangesNothing) {
  const TemporaryFolder folder;
  nn::Linear layer(2, 1, false);
  const Floats before = layer.weight.value().to_vector();
  write_file(folder / "pytorch_model.bin", "PK\x03\x04" + std::string(100, 'x'));
  for (const std::string &path : {folder.path(), folder / "pytorch_model.bin", write_file(folder / "a.pt", "\x80\2}.")})
    EXPECT_ERROR(nn::load_pytorch(layer, path), "convert it in Python with safetensors.torch.save_file");
  io::write_safetensors(folder / "state", {{"weight", bytes({1, 2}, {1, 2})}});
  std::string file = contents_of(folder / "state");
  file.pop_back();
  EXPECT_ERROR(nn::load_pytorch(layer, write_file(folder / "state", file)), "cut off");
  EXPECT_ERROR(nn::load_pytorch(layer, write_file(folder / "state", file + "x")), "checksum");
  EXPECT_EQ(layer.weight.value().to_vector(), before);
}

TEST_P(StateDicts, SavingGivesPyTorchsKeysShapesAndOrder) {
  const TemporaryFolder folder;
  nn::Linear linear(3, 2, false), column(1, 2, false);
  nn::Embedding embedding(3, 2);
  nn::Conv2d conv(1, 1, {2, 3}, {.bias = false});
  Model model;
  model.add("layers.0", linear);
  model.add("column", column);
  model.add("embed", embedding);
  model.add("head.weight", embedding.weight);
  model.add("conv", conv);
  for (Parameter *p : {&linear.weight, &column.weight, &embedding.weight, &conv.weight})
    p->value().reset_by_vector(counting(p->shape().size()));
  column.cast(ElementType::BF16);
  nn::save_pytorch(model, folder.path());

  const auto arrays = io::read_safetensors(folder / "model.safetensors");
  const auto expect = [&](const char *key, const std::vector<std::size_t> &shape, const Floats &values) {
    EXPECT_EQ(arrays.at(key).shape, shape) << key;
    EXPECT_EQ(arrays.at(key).to_floats(), values) << key;
  };
  expect("layers.0.weight", {2, 3}, {1, 3, 5, 2, 4, 6});
  expect("column.weight", {2, 1}, {1, 2});
  expect("embed.weight", {3, 2}, counting(6));
  expect("head.weight", {3, 2}, counting(6));
  expect("conv.weight", {1, 1, 3, 2}, {6, 5, 4, 3, 2, 1});
  EXPECT_EQ(arrays.size(), 5);
  EXPECT_EQ(arrays.at("column.weight").type, ElementType::BF16);
  EXPECT_CONTAINS(contents_of(folder / "model.safetensors"), R"({"format":"pt"})");
  EXPECT_ERROR(nn::save_pytorch(model, folder / "absent/file"), "absent/file");
}

std::size_t bytes_in_use(Device &device) {
  device.wait();
  return device.statistics().bytes_in_use;
}

TEST_P(StateDicts, SkippedInitializationTakesNoMemoryUntilTheLoad) {
  const TemporaryFolder folder;
  io::write_safetensors(folder / "state", {{"weight", bytes({1, 2}, {1, 2})}});
  const std::size_t before = bytes_in_use(device());
  std::optional<nn::Linear> layer;
  {
    const nn::SkipInitialization skip;
    layer.emplace(2, 1, false);
  }
  layer->cast(ElementType::BF16);
  EXPECT_EQ(bytes_in_use(device()), before);
  EXPECT_TRUE(near(layer->weight.value(), {NAN, NAN}));
  nn::load_pytorch(*layer, folder / "state");
  EXPECT_TRUE(near(layer->weight.value(), {1, 2}));
  EXPECT_EQ(layer->weight.type(), ElementType::BF16);
  EXPECT_TRUE(std::isfinite(nn::Linear(1, 1).weight.value().to_float()));
}

TEST_P(StateDicts, ALargeModelIsReplacedWithoutASecondCopy) {
  if (spec() != "eigen") GTEST_SKIP() << "one fast device is enough";
  const TemporaryFolder folder;
  devices::Eigen fresh;
  Model model;
  std::deque<Parameter> parts;
  for (int i = 0; i < 17; ++i)
    model.add(std::to_string(i), parts.emplace_back(Shape({1 << 20}), initializers::Constant(i), fresh));
  nn::save_pytorch(model, folder.path());
  parts[3].value().reset(0);
  nn::load_pytorch(model, folder.path());
  EXPECT_EQ(F::mean(parts[3].value(), 0).to_float(), 3);
  EXPECT_LT(fresh.statistics().peak_bytes, 1.2 * 17 * (4 << 20));
}

TEST_P(StateDicts, AfterALargeLoadHasFailedEachUseThrowsUntilTheNext) {
  const TemporaryFolder folder;
  const u32 size = 17 << 20;
  Parameter w({size}, initializers::Constant(2));
  Model model;
  model.add("w", w);
  const io::Array ones = bytes({size}, std::vector<std::uint8_t>(size, 1));
  io::write_safetensors(folder / "state", {{"w", ones}});
  const auto cut_file = [&](const std::string &key) {
    std::filesystem::resize_file(folder / "state", 1000);
    return key;
  };
  EXPECT_ERROR(nn::load_pytorch(model, folder / "state", {.rename = cut_file}), "cut off");
  const char *cause = "load_pytorch failed to read";
  EXPECT_ERROR(w.value().to_vector(), cause);
  EXPECT_ERROR(F::sum(F::parameter<Tensor>(w), 0).to_float(), cause);
  EXPECT_ERROR(F::sum(F::parameter<Node>(w), 0).to_float(), cause);
  EXPECT_ERROR(model.save(folder / "model"), cause);

  io::write_safetensors(folder / "state", {{"w", ones}});
  nn::load_pytorch(model, folder / "state");
  EXPECT_EQ(F::slice(w.value(), 0, size - 1, size).to_float(), 1);
}

}  // namespace
}  // namespace primitiv::test
