// Low-rank adapters: training, saving and merging.
#include "test/io/files.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Adapters);

TEST_P(Adapters, AddTheirScaledProductSaveAloneAndMerge) {
  const TemporaryFolder folder;
  nn::Linear layer(2, 2, false);
  layer.weight.value().reset_by_vector({1, 0, 0, 1});
  const Tensor x = tensor({2}, {1, 10});
  {
    nn::LoRA adapter(layer, 1, 3);
    EXPECT_TRUE(near(layer(x), {1, 10}));
    EXPECT_ERROR(nn::LoRA(layer, 1, 1), "one adapter at a time");
    adapter.lora_A.weight.value().reset_by_vector({1, 2});
    adapter.lora_B.weight.value().reset_by_vector({1, -1});
    EXPECT_TRUE(near(layer(x), {64, -53}));
    nn::save_pytorch(adapter, folder / "adapter");
  }
  EXPECT_TRUE(near(layer(x), {1, 10}));
  EXPECT_ERROR(nn::LoRA(layer, 0, 1), "rank");
  EXPECT_ERROR(nn::LoRA(layer, 1, NAN), "alpha");
  nn::LoRA adapter(layer, 1, 3);
  nn::load_pytorch(adapter, folder / "adapter");
  adapter.merge();
  EXPECT_TRUE(near(layer.weight.value(), {4, -3, 6, -5}));
  EXPECT_TRUE(near(layer(x), {64, -53}));
}

TEST_P(Adapters, TrainAlone) {
  nn::Linear layer(2, 1);
  layer.weight.value().reset_by_vector({5, 6});
  nn::LoRA adapter(layer, 1, 2);
  adapter.lora_A.weight.value().reset_by_vector({1, 2});
  optimizers::Adam optimizer(0.5f);
  optimizer.add(layer, adapter);
  optimizer.reset_gradients();
  layer(F::input<Node>({2}, {1, 10})).backward();
  EXPECT_TRUE(near(adapter.lora_B.weight.gradient(), {42}));
  optimizer.update();
  EXPECT_TRUE(near(adapter.lora_B.weight.value(), {-0.5}));
  EXPECT_TRUE(near(layer.weight.value(), {5, 6}, 0));
}

TEST_P(Adapters, LeaveTheFrozenWeightWithoutMemoryForGradientOrState) {
  nn::Linear layer(256, 256);
  device().wait();
  const std::size_t before = device().statistics().bytes_in_use;
  nn::LoRA adapter(layer, 1, 2);
  optimizers::AdamW optimizer;
  optimizer.add(layer, adapter);
  optimizer.set_gradient_clipping(1);
  layer(F::ones<Node>({256})).backward();
  optimizer.update();
  graph().clear();
  device().wait();
  EXPECT_LT(device().statistics().bytes_in_use - before, layer.weight.value().allocated_size() / 4);
}

/// A layer whose weight is 1, with an adapter of rank 4 that adds `alpha * b`.
struct Adapted {
  explicit Adapted(float alpha, float b = 0) : adapter(layer, 4, alpha) {
    layer.weight.value().reset(1);
    adapter.lora_A.weight.value().reset(1);
    adapter.lora_B.weight.value().reset(b);
  }
  float result() { return layer(F::ones<Tensor>({})).to_float(); }

  nn::Linear layer{1, 1, false};
  nn::LoRA adapter;
};

TEST_P(Adapters, RefuseAFileOfAnotherAlpha) {
  const TemporaryFolder folder;
  Adapted saved(0.1f, 20), same(0.1f), other(16);
  saved.adapter.save(folder / "checkpoint", false);
  nn::save_pytorch(saved.adapter, folder / "state");
  for (const std::string &file : {folder / "checkpoint", folder / "state"}) {
    EXPECT_ERROR(other.adapter.load(file), "alpha 0.1, and this one has alpha 16");
    EXPECT_ERROR(nn::load_pytorch(other.adapter, file), "alpha 0.1, and this one has alpha 16");
    same.adapter.lora_B.weight.value().reset(0);
    same.adapter.load(file);
    EXPECT_FLOAT_EQ(same.result(), 3);
  }
  optimizers::SGD first, second;
  first.add(saved.adapter);
  second.add(other.adapter);
  nn::Run(saved.layer, first).save(folder / "run");
  EXPECT_ERROR(nn::Run(other.layer, second).load(folder / "run"), "alpha 0.1");
  EXPECT_EQ(other.result(), 1);
}

TEST_P(Adapters, ReadTheirAlphaFromPeftsConfiguration) {
  const TemporaryFolder folder;
  Adapted saved(8, 1), loaded(8);
  nn::save_pytorch(saved.adapter, folder / "state");
  io::write_safetensors(folder / "adapter_model.safetensors", io::read_safetensors(folder / "state"));
  const auto load_with = [&](const std::string &config) {
    write_file(folder / "adapter_config.json", config);
    nn::load_pytorch(loaded.adapter, folder.path());
  };
  EXPECT_ERROR(load_with(R"({"lora_alpha": 4, "alpha_pattern": {}})"), "alpha 4, and this one has alpha 8");
  EXPECT_ERROR(load_with(R"({"lora_alpha": 8, "use_rslora": true})"), "alpha 16");
  EXPECT_ERROR(load_with("{"), "adapter_config.json");
  EXPECT_EQ(loaded.result(), 1);
  load_with(R"({"lora_alpha": 4, "use_rslora": true})");
  load_with(R"({"lora_alpha": 4, "alpha_pattern": {"query": 8}})");
  load_with(R"({"lora_alpha": 8})");
  EXPECT_EQ(loaded.result(), 9);
}

TEST_P(Adapters, MergeIntoSixteenBitsWithoutLoss) {
  for (const ElementType type : {ElementType::BF16, ElementType::F16}) {
    Adapted adapted(1, 0x1p-12f);
    adapted.layer.cast(type);
    adapted.adapter.merge();
    EXPECT_EQ(adapted.layer.weight.value().to_float(), 1 + 0x1p-12f);
    EXPECT_EQ(adapted.result(), 1 + 0x1p-12f);
  }
}

TEST_P(Adapters, AreCountedOnceBesideAMovingAverage) {
  Adapted adapted(1, 2);
  nn::MovingAverage average(adapted.adapter, 0.5f);
  {
    const nn::MovingAverage::Scope scope(average);
    EXPECT_ERROR(adapted.adapter.merge(), "Scope");
  }
  EXPECT_EQ(adapted.result(), 3);
  adapted.adapter.merge();
  const nn::MovingAverage::Scope scope(average);
  EXPECT_EQ(adapted.result(), 3);
}

}  // namespace
}  // namespace primitiv::test
