// The runs that releases stored open whole, and go on as they did there.
#include "test/promises/stored_run.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(StoredRuns);

std::string stored(const std::string &name) {
  const std::string release = name.starts_with(ADAMW_WITH_EXTRAS) ? "0.6.0" : "0.5.0";
  return fixture_path("release-" + release + "/" + name + ".safetensors");
}

std::vector<std::string> stored_kinds() {
  std::vector<std::string> kinds = STORED_OPTIMIZERS;
  kinds.push_back(ADAMW_WITH_EXTRAS);
  return kinds;
}

TEST_P(StoredRuns, OpenWhole) {
  const TemporaryFolder folder;
  for (const std::string &kind : stored_kinds()) {
    StoredRun training(kind);
    EXPECT_EQ(warnings_of([&] { training.run.load(stored(kind + ".run")); }), "");
    training.run.save(folder / "again");
    const std::map<std::string, io::Array> again = io::read_safetensors(folder / "again");
    for (const auto &[key, array] : io::read_safetensors(stored(kind + ".run"))) {
      EXPECT_TRUE(again.contains(key) && again.at(key) == array) << kind << ": " << key;
    }
  }
}

TEST_P(StoredRuns, GoOnAsTheyDid) {
  for (const std::string &kind : stored_kinds()) {
    StoredRun training(kind), expected(kind);
    training.run.load(stored(kind + ".run"));
    training.train_one_half();
    expected.load(stored(kind + ".end"));
    for (const auto &[path, parameter] : expected.get_all_parameters()) {
      // Devices and C libraries round exp and tanh differently.
      EXPECT_TRUE(near(training.get_parameter(path).value(), parameter->value().to_vector()))
          << kind << ": " << path.back();
    }
  }
}

TEST_P(StoredRuns, WarnWhereTheyCannotTellAdamFromAdamW) {
  StoredRun training("Adam");
  training.optimizer->set_weight_decay(0);
  EXPECT_CONTAINS(warnings_of([&] { training.run.load(stored("AdamW.run")); }), "Adam's or AdamW's");
  EXPECT_ERROR(training.run.load(stored("RMSProp.run")), "another run");
}

}  // namespace
}  // namespace primitiv::test
