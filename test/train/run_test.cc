// Saving and continuing a whole run, in one process. test/distributed has several.
#include "primitiv/train/run.h"

#include <csignal>
#include <filesystem>

#include "primitiv/devices/make_device.h"
#include "primitiv/functions/functions.h"
#include "primitiv/io/array.h"
#include "primitiv/io/safetensors.h"
#include "primitiv/nn/layers.h"
#include "primitiv/train/initializers.h"
#include "primitiv/train/optimizers.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;

/// Every piece of a run bears on its next step: dropout, shuffling, Adam's statistics and a schedule.
struct Training {
  explicit Training(std::uint32_t seed, std::uint32_t batch_size = 4) : batches(12, batch_size, seed) {
    Device::get_default().set_seed(seed);
    w.init({5, 3}, initializers::XavierUniform());
    model.add("w", w);
    optimizer.add(model);
    optimizer.set_schedule(optimizers::cosine_schedule(20));
  }

  void step(int count) {
    for (int i = 0; i < count; ++i) {
      const Node y = F::dropout(F::matmul(F::parameter<Node>(w), data.batch<Node>(batches.next())), 0.5f, true);
      optimizer.reset_gradients();
      (y * y).backward();
      optimizer.update();
      Graph::get_default().clear();
    }
  }

  nn::DeviceData data{F::input<Tensor>(Shape({3}, 12), random_floats(36, 1))};
  Parameter w;
  Model model;
  optimizers::Adam optimizer{0.1f};
  nn::Batches batches;
  nn::Run run{model, optimizer, &batches};
};

PRIMITIV_TEST_ON_DEVICES(Runs);

TEST_P(Runs, ContinueInSixteenBits) {
  const TemporaryFolder folder;
  device().set_deterministic(true);
  device().set_precision(Precision::BF16);
  for (const ElementType type : {ElementType::F32, ElementType::BF16, ElementType::F16}) {
    Training first(1);
    first.model.cast(type);
    first.step(4);
    first.run.save(folder / "run");
    first.step(5);

    Training second(2);
    second.run.load(folder / "run");
    second.step(5);
    EXPECT_EQ(second.w.type(), type);
    EXPECT_EQ(second.w.value().to_vector(), first.w.value().to_vector());
  }
}

TEST_P(Runs, ContinueWithTheSameBits) {
  const TemporaryFolder folder;
  device().set_deterministic(true);
  Training unbroken(1);
  unbroken.step(9);

  Training first(1);
  first.step(4);
  first.run.history["loss"] = {0.1, 1e300};
  first.run.history["none"] = {};
  first.run.save(folder / "run");
  Training second(2);
  second.run.history["stale"] = {1};
  second.run.load(folder / "run");
  second.step(5);
  EXPECT_EQ(second.w.value().to_vector(), unbroken.w.value().to_vector());
  EXPECT_EQ(second.run.history, first.run.history);

  const auto other = make_device("naive");
  Device::set_default(*other);
  Training elsewhere(3);
  elsewhere.run.load(folder / "run");
  elsewhere.step(5);
  EXPECT_TRUE(near(elsewhere.w.value(), unbroken.w.value().to_vector()));
}

/// Its optimizer also has an adapter, a normalisation and a frozen table, none of which is in the run's model.
struct Tuning {
  explicit Tuning(std::uint32_t seed) {
    Device::get_default().set_seed(seed);
    adapter.lora_A.weight.init({1, 2}, initializers::Normal(0, 1));
    table.set_frozen(true);
    optimizer.add(table, adapter, norm);
  }

  Floats step(int count) {
    const Tensor x = F::input<Tensor>(Shape({2}, 3), random_floats(6, 1));
    for (int i = 0; i < count; ++i) {
      optimizer.reset_gradients();
      F::exp(norm(layer(F::input<Node>(x.shape(), x.to_vector())))).backward();
      optimizer.update();
      Graph::get_default().clear();
    }
    return (layer(x) + norm.running_mean.value()).to_vector();
  }

  nn::Linear layer{2, 2};
  nn::LoRA adapter{layer, 1, 2};
  nn::BatchNorm norm{2, {.dim = 0}};
  nn::Embedding table{100, 100};
  optimizers::Adam optimizer{0.1f};
  nn::Run run{layer, optimizer};
};

TEST_P(Runs, KeepWhatTheOptimizerTrainsOutsideTheModel) {
  const TemporaryFolder folder;
  device().set_deterministic(true);
  Tuning first(1), second(2), third(3);
  first.step(3);
  first.run.save(folder / "run");
  EXPECT_LT(std::filesystem::file_size(folder / "run"), first.table.weight.value().allocated_size());
  second.run.load(folder / "run");
  EXPECT_EQ(second.step(3), first.step(3));

  // What was trained stays in the file, even in a program that has it frozen from the start.
  third.adapter.set_frozen(true);
  optimizers::Adam later;
  later.add(third.table, third.adapter, third.norm);
  nn::Run(third.layer, later).load(folder / "run");
  nn::Run(third.layer, later).save(folder / "again");
  EXPECT_EQ(io::read_safetensors(folder / "again"), io::read_safetensors(folder / "run"));
}

class RunFile : public ::testing::Test {
 protected:
  RunFile() {
    Device::set_default(shared_device("naive"));
    Graph::set_default(graph);
  }

  Graph graph;
  TemporaryFolder folder;
  const std::string file = folder / "run";
};

TEST_F(RunFile, Version1IsRead) {
  Training resumed(9);
  resumed.run.settings["heads"] = 4;
  resumed.run.load(fixture_path("version-1/run.safetensors"));
  EXPECT_EQ(resumed.run.history.at("loss"), std::vector<double>({2, 1}));
  resumed.step(2);
  Training unbroken(1);
  unbroken.step(6);
  EXPECT_TRUE(near(resumed.w.value(), unbroken.w.value().to_vector()));
}

TEST_F(RunFile, ServesAsAModelsAndAnOptimizersButNotTheReverse) {
  Training saved(1), loaded(2);
  saved.step(2);
  saved.run.save(file);
  loaded.model.load(file);
  loaded.optimizer.load(file);
  EXPECT_EQ(loaded.w.value().to_vector(), saved.w.value().to_vector());
  EXPECT_EQ(loaded.optimizer.get_epoch(), 2);
  saved.model.save(file);
  EXPECT_ERROR(loaded.run.load(file), "saved model, and no run");
}

TEST_F(RunFile, OfAnotherRunIsRefusedWithTheDifferenceAndKept) {
  Training saved(1), t(2);
  saved.step(2);
  saved.run.save(file);
  const auto arrays = io::read_safetensors(file);
  const Floats before = t.w.value().to_vector();

  optimizers::SGD sgd;
  EXPECT_ERROR(nn::Run(t.model, sgd, &t.batches).load(file), "Adam.eps} there and one with {SGD.eta} here");
  nn::Batches more(13, 4);
  EXPECT_ERROR(nn::Run(t.model, t.optimizer, &more).load(file), "the number of samples is 12 there and 13 here");
  t.run.settings["heads"] = 2;
  EXPECT_ERROR(t.run.load(file), "the setting heads is absent there and 2 here");
  t.run.settings.clear();
  Model renamed;
  renamed.add("v", t.w);
  EXPECT_ERROR(nn::Run(renamed, t.optimizer, &t.batches).load(file), "\"w\" is of shape [5, 3] there and absent here");
  EXPECT_EQ(t.w.value().to_vector(), before);
  t.w.init({2}, {1, 2});
  EXPECT_ERROR(nn::Autosave(t.run, file), "\"w\" is of shape [5, 3] there and of shape [2] here");
  EXPECT_EQ(t.optimizer.get_epoch(), 0);
  EXPECT_EQ(t.batches.position(), 0);
  EXPECT_EQ(io::read_safetensors(file), arrays);
}

TEST_F(RunFile, WithOtherParametersOutsideTheModelIsRefused) {
  Training t(1);
  Parameter extra({2}, {1, 2});
  t.run.save(folder / "without");
  t.optimizer.add(extra);
  t.run.save(file);
  EXPECT_ERROR(t.run.load(folder / "without"), "parameters outside the model is 0 there and 1 here");
  EXPECT_ERROR(Training(2).run.load(file), "is 1 there and 0 here");
  t.model.load(file);

  // Earlier releases wrote no count.
  std::map<std::string, io::Array> arrays = io::read_safetensors(folder / "without");
  arrays.erase("__run__.outside");
  io::store_safetensors(folder / "old", arrays, "model optimizer run");
  EXPECT_CONTAINS(warnings_of([&] { t.run.load(folder / "old"); }), "stay as they are");

  extra.init({3}, {1, 2, 3});
  EXPECT_ERROR(t.run.load(file), "the parameter 0 outside the model is of shape [2] there and of shape [3] here");
}

template <int SIGN>
struct Bare : Optimizer {
  void configure_parameter(Parameter &) override {}
  void update_parameter(float, Parameter &p) override { p.value() += SIGN * p.gradient(); }
};

TEST_F(RunFile, OfAnotherClassWithTheSameSettingsIsRefused) {
  Training t(1);
  t.run.save(file);
  optimizers::AdamW adamw;
  EXPECT_ERROR(nn::Run(t.model, adamw, &t.batches).load(file), "class is Adam there and AdamW here");
  Bare<1> up, up_again;
  Bare<-1> down;
  up.set_epoch(3);
  nn::Run(t.model, up).save(file);
  EXPECT_ERROR(nn::Run(t.model, down).load(file), "Bare<1> there and Bare<-1> here");
  nn::Run(t.model, up_again).load(file);
  EXPECT_EQ(up_again.get_epoch(), 3);
}

TEST_F(RunFile, AutosaveTakesSigusr1OnlyIfTheProgramDoesNot) {
  Training t(1);
  std::signal(SIGUSR1, SIG_IGN);
  for (const int expected : {0, SIGUSR1}) {
    {
      nn::Autosave autosave(t.run, file, 1e9);
      std::raise(SIGUSR1);
      EXPECT_EQ(autosave.after_step(), expected);
    }
    EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), expected == 0 ? SIG_IGN : SIG_DFL);
  }
}

TEST_F(RunFile, WarnsOfANewBatchSizeOrScheduleAndSkipsNoSample) {
  Training saved(1), resumed(2, 3);
  saved.step(5);  // 8 samples into the second epoch.
  saved.run.save(file);
  resumed.optimizer.set_schedule({});
  ::testing::internal::CaptureStderr();
  resumed.run.load(file);
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "batch size was 4 and is now 3", warnings);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "schedule has changed", warnings);
  EXPECT_EQ(resumed.batches.position(), 4 + 2);
}

TEST_F(RunFile, AutosaveSavesAtTheStartWhenDueAndOnSignals) {
  Training t(1);
  const auto saved_epoch = [&] {
    return io::read_safetensors(file).at("__uint_configs__.Optimizer\\.epoch").to_ids()[0];
  };
  for (const int signal : {SIGINT, SIGTERM}) {
    std::filesystem::remove(file);
    t.optimizer.set_epoch(0);
    const auto outer = std::signal(signal, SIG_IGN);
    {
      nn::Autosave autosave(t.run, file, 1e9);
      t.step(1);
      EXPECT_EQ(autosave.after_step(), 0);
      EXPECT_EQ(saved_epoch(), 0);
      EXPECT_EQ(autosave.after_step(true), 0);
      EXPECT_EQ(saved_epoch(), 1);
      std::raise(signal);
      t.step(1);
      EXPECT_EQ(autosave.after_step(), signal);
      EXPECT_EQ(saved_epoch(), 2);
    }
    EXPECT_EQ(std::signal(signal, outer), SIG_IGN);
  }
  Training resumed(2);
  nn::Autosave always(resumed.run, file, 0);
  resumed.step(1);
  EXPECT_EQ(always.after_step(), 0);
  EXPECT_EQ(saved_epoch(), 3);
  EXPECT_EQ(nn::Autosave(t.run, "").after_step(true), 0);
  EXPECT_ERROR(nn::Autosave(t.run, folder / "absent/run"), "No such file");
}

TEST_F(RunFile, APlainTeamIsThisProcessAlone) {
  Training t(1);
  nn::Team team;
  team.broadcast(t.model);
  t.w.gradient().reset(3);
  team.average_gradients(t.model, 5);
  EXPECT_EQ(t.w.gradient().to_vector(), Floats(15, 3));
  EXPECT_ERROR(team.average_gradients(t.model, 0), "at least one");
  EXPECT_EQ(team.share({4, 2}), Ids({4, 2}));
  EXPECT_EQ(team.sum(0.1), 0.1);
  EXPECT_ERROR(team.mean(nn::Meter()), "nothing");
}

}  // namespace
}  // namespace primitiv::test
