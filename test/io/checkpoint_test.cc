// Saving and loading: what comes back, and what stays when either fails.
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "primitiv/io/safetensors.h"
#include "primitiv/tensor/arrays.h"
#include "primitiv/train/optimizers.h"
#include "test/io/files.h"

namespace primitiv::test {
namespace {

namespace fs = std::filesystem;

PRIMITIV_TEST_ON_DEVICES(Checkpoints);

TEST_P(Checkpoints, AModelComesBackExactly) {
  const TemporaryFolder folder;
  SampleModel saved, loaded;
  saved.fill();
  saved.save(folder / "model.bin");
  loaded.load(folder / "model.bin");
  EXPECT_TRUE(loaded.is_filled());
  EXPECT_EQ(&loaded.w.device(), &device());

  loaded.w.add_stats("stale", {1});
  loaded.w.gradient().reset(3);
  loaded.load(folder / "model.bin");
  EXPECT_TRUE(loaded.is_filled());
  EXPECT_FALSE(loaded.w.has_stats("stale"));
  EXPECT_EQ(loaded.w.gradient().to_vector(), Floats(6, 0));
}

TEST_P(Checkpoints, AParameterTakesShapeAndDeviceAndItsStatisticsIfAsked) {
  const TemporaryFolder folder;
  SampleModel model;
  model.fill();
  model.w.save(folder / "with");
  model.w.save(folder / "without", false);

  Device &naive = shared_device("naive");
  Parameter p({1}, {9}, naive);
  p.load(folder / "with");
  EXPECT_EQ(p.shape(), Shape({2, 3}));
  EXPECT_EQ(&p.device(), &device());
  EXPECT_EQ(p.value().to_vector(), counting(6));
  EXPECT_EQ(p.stats("history").shape(), Shape({2, 2}, 3));
  p.load(folder / "with", false, naive);
  EXPECT_EQ(&p.device(), &naive);
  EXPECT_FALSE(p.has_stats("history"));
  p.load(folder / "without", true, nullptr);
  EXPECT_FALSE(p.has_stats("history"));
}

TEST_P(Checkpoints, AdamResumesWithTheSameNextStep) {
  const TemporaryFolder folder;
  const auto step = [](Optimizer &optimizer, Parameter &p, std::uint32_t seed) {
    p.gradient().reset_by_vector(random_floats(5, seed));
    optimizer.update();
  };
  Parameter first({5}, counting(5)), second;
  optimizers::Adam original(0.1f, 0.8f), resumed;
  original.add(first);
  step(original, first, 1);
  step(original, first, 2);
  first.save(folder / "p");
  original.save(folder / "o");
  second.load(folder / "p");
  resumed.load(folder / "o");
  resumed.add(second);
  step(original, first, 3);
  step(resumed, second, 3);
  EXPECT_EQ(second.value().to_vector(), first.value().to_vector());
}

class Saving : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    model.fill();
    model.save(file);
    bytes = contents_of(file);
  }

  /// Runs `action` in a child process, and returns its id.
  template <typename Action>
  static pid_t in_child(const Action &action) {
    const pid_t child = fork();
    if (child == 0) _exit(action());
    return child;
  }
  static int status_of(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    return status;
  }
  static void limit(int resource, rlim_t most) {
    const rlimit both = {most, most};
    setrlimit(resource, &both);
  }
  std::ptrdiff_t files_in_folder() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  SampleModel model;
  std::string bytes;
};

TEST_F(Saving, AFullDiskThrowsAndLeavesOnlyTheOldFile) {
  const pid_t child = in_child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    limit(RLIMIT_FSIZE, bytes.size() - 1);
    try {
      model.w.value().reset(0);
      model.save(file);
    } catch (const Error &error) {
      return std::string(error.what()).find(file) != std::string::npos ? 0 : 1;
    }
    return 2;
  });
  EXPECT_EQ(status_of(child), 0);
  EXPECT_EQ(contents_of(file), bytes);
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(Saving, AKillHalfwayLeavesTheOldFile) {
  const pid_t child = in_child([&] {
    limit(RLIMIT_CORE, 0);
    limit(RLIMIT_FSIZE, bytes.size() / 2);
    std::signal(SIGXFSZ, SIG_DFL);
    model.save(file);
    return 0;
  });
  EXPECT_EQ(WTERMSIG(status_of(child)), SIGXFSZ);
  EXPECT_EQ(contents_of(file), bytes);
}

TEST_F(Saving, KillsAtAnyMomentLeaveAWholeFile) {
  for (const std::uint32_t microseconds : random_ids(50, 1, 10000)) {
    const pid_t child = in_child([&]() -> int {
      for (;;) model.save(file);
    });
    usleep(microseconds);
    kill(child, SIGKILL);
    EXPECT_EQ(WTERMSIG(status_of(child)), SIGKILL);
    ASSERT_EQ(contents_of(file), bytes);
  }
}

TEST_F(Saving, FollowsLinksAndKeepsPermissions) {
  write_file(file, "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("the file", folder / "latest");
  model.save(folder / "latest");
  EXPECT_TRUE(fs::is_symlink(folder / "latest"));
  EXPECT_EQ(contents_of(file), bytes);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Saving, GoesThroughAPipe) {
  const std::string pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  SampleModel loaded;
  std::thread reader([&] { loaded.load(pipe); });
  model.save(pipe);
  reader.join();
  EXPECT_TRUE(loaded.is_filled());
  EXPECT_TRUE(fs::is_fifo(pipe));
}

TEST_F(Saving, NamesWhatIsWrong) {
  EXPECT_ERROR(model.save(folder / "absent/x"), "absent/x\": No such file");
  EXPECT_ERROR(model.save(folder.path()), "directory");
  EXPECT_ERROR(model.save(""), "No such file");
  EXPECT_ERROR(optimizers::SGD().save(folder / "absent/x"), "No such file");
  EXPECT_ERROR(Parameter().save(file), "no value");
  EXPECT_ERROR(SampleModel().save(file), "has no value");
  EXPECT_EQ(contents_of(file), bytes);
  EXPECT_EQ(files_in_folder(), 1);
}

using Loading = Saving;

TEST_F(Loading, Version1IsReadAndStillWritten) {
  SampleModel loaded;
  loaded.load(fixture_path("version-1/model.safetensors"));
  EXPECT_TRUE(loaded.is_filled());
  EXPECT_EQ(bytes, contents_of(fixture_path("version-1/model.safetensors")));

  optimizers::SGD sgd;
  sgd.load(fixture_path("version-1/optimizer.safetensors"));
  EXPECT_EQ(sgd.eta(), 0.25f);
  EXPECT_EQ(sgd.get_epoch(), 4000000000);
}

TEST_F(Loading, EveryCutAndEveryChangedByteThrowsAndChangesNothing) {
  model.w.value().reset(7);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_ERROR(model.load(write_file(file, bytes.substr(0, i))), i == 0 ? "empty" : "cut off");
    std::string changed = bytes;
    changed[i] ^= 1;
    EXPECT_ERROR(model.load(write_file(file, changed)), file);
  }
  EXPECT_EQ(model.w.value().to_vector(), Floats(6, 7));
}

TEST_F(Loading, AFileOfAnotherKindThrows) {
  optimizers::SGD sgd;
  sgd.save(folder / "optimizer");
  model.w.save(folder / "parameter");
  EXPECT_ERROR(sgd.load(file), "saved model, and no optimizer");
  EXPECT_ERROR(model.w.load(file), "saved model, and no parameter");
  EXPECT_ERROR(model.load(folder / "optimizer"), "saved optimizer, and no model");
  EXPECT_ERROR(model.load(folder / "parameter"), "saved parameter, and no model");
  EXPECT_ERROR(model.load(write_file(file, "PK\3\4 and more")), "PyTorch");
  EXPECT_TRUE(model.is_filled());
}

TEST_F(Loading, AnEntryThatDoesNotFitChangesNothing) {
  const io::Array one = {io::ElementType::U8, {}, {1}};
  io::write_safetensors(file, {{"inner.w", one}, {"unknown", one}});
  EXPECT_ERROR(model.load(file), "\"unknown\" is not in the model");
  io::write_safetensors(file, {{"inner.w", one}, {"tied", {io::ElementType::U8, {0}, {}}}});
  EXPECT_ERROR(model.load(file), "[0]");
  io::write_safetensors(file, {{"inner.w", one}, {"__stats__.tied.m", one}});
  EXPECT_ERROR(model.load(file), "belongs to no parameter");
  io::write_safetensors(file, {{std::string(2000, '.'), one}});
  EXPECT_ERROR(model.load(file), "at most 1024 names");
  EXPECT_TRUE(model.is_filled());
}

TEST_F(Loading, WarnsOfWhatTheFileLacksOrReshapes) {
  Parameter extra({}, {5});
  model.add("extra", extra);
  model.dotted.init({1}, {0});
  ::testing::internal::CaptureStderr();
  model.load(file);
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "lacks the parameter \"extra\"", warnings);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "from []x1 to [2,3,4]x1", warnings);
  EXPECT_EQ(extra.value().to_float(), 5);
  EXPECT_TRUE(model.is_filled());
}

TEST_F(Loading, TakesItsOwnPartOfAFileWithMore) {
  std::map<std::string, io::Array> arrays = io::read_safetensors(file);
  arrays.merge(io::read_safetensors(fixture_path("version-1/optimizer.safetensors")));
  arrays["__later__.position"] = {io::ElementType::U8, {}, {1}};
  io::store_safetensors(file, arrays, "later model optimizer");
  SampleModel loaded;
  optimizers::SGD sgd;
  loaded.load(file);
  sgd.load(file);
  EXPECT_TRUE(loaded.is_filled());
  EXPECT_EQ(sgd.eta(), 0.25f);
}

TEST_F(Loading, AnotherOptimizersFileGivesOnlyTheCommonSettings) {
  optimizers::MomentumSGD momentum(0.5f);
  momentum.load(fixture_path("version-1/optimizer.safetensors"));
  EXPECT_EQ(momentum.eta(), 0.5f);
  EXPECT_EQ(momentum.get_epoch(), 4000000000);
}

}  // namespace
}  // namespace primitiv::test
