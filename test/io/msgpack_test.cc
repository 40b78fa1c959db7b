// Files written by primitiv 0.4, against the values that it recorded beside them.
#include <nlohmann/json.hpp>

#include "primitiv/functions/functions.h"
#include "primitiv/train/optimizers.h"
#include "test/io/files.h"

namespace primitiv::test {
namespace {

using namespace std::string_literals;
using Json = nlohmann::json;
using Path = std::vector<std::string>;

std::string sample(const std::string &name) { return fixture_path("primitiv-0.4/" + name); }
Json expected() { return Json::parse(contents_of(sample("expected.json"))); }

struct OldModel : Model {
  OldModel() {
    add("embedding", parameters[0]);
    add("hidden", hidden);
    add("out", out);
    hidden.add("w", parameters[1]);
    hidden.add("b", parameters[2]);
    out.add("w", parameters[3]);
    out.add("b", parameters[4]);
  }
  Model hidden, out;
  Parameter parameters[5];
};

void expect_tensor(const Tensor &x, const Json &entry) {
  EXPECT_EQ(x.shape(), Shape(entry["dims"].get<Ids>(), entry["batch"].get<std::uint32_t>()));
  EXPECT_EQ(x.to_vector(), entry["values"].get<Floats>());
}

void expect_parameter(const Parameter &parameter, const Json &entry) {
  expect_tensor(parameter.value(), entry);
  for (const auto &statistic : entry["stats"].items())
    expect_tensor(parameter.stats(statistic.key()), statistic.value());
}

PRIMITIV_TEST_ON_DEVICES(OldFiles);

TEST_P(OldFiles, LoadToTheExactValues) {
  const Json files = expected()["files"];
  for (const char *name : {"param_nostats.bin", "param_stats.bin", "param_scalar.bin"}) {
    Parameter parameter;
    parameter.load(sample(name));
    expect_parameter(parameter, files[name]);
  }

  OldModel model;
  model.load(sample("model_adam.bin"));
  ASSERT_EQ(files["model_adam.bin"]["parameters"].size(), 5);
  for (const Json &entry : files["model_adam.bin"]["parameters"]) {
    expect_parameter(model.get_parameter(entry["path"].get<Path>()), entry);
  }

  optimizers::Adam adam;
  adam.load(sample("optimizer_adam.bin"));
  std::unordered_map<std::string, std::uint32_t> uints;
  std::unordered_map<std::string, float> floats;
  adam.get_configs(uints, floats);
  EXPECT_EQ(uints, files["optimizer_adam.bin"]["uint_configs"].get<decltype(uints)>());
  EXPECT_EQ(floats, files["optimizer_adam.bin"]["float_configs"].get<decltype(floats)>());
}

TEST_P(OldFiles, ResumeTraining) {
  OldModel model;
  optimizers::Adam adam;
  model.load(sample("model_adam.bin"));
  adam.load(sample("optimizer_adam.bin"));
  adam.add(model);
  for (Parameter &parameter : model.parameters) functions::sin(functions::parameter<Node>(parameter)).backward();
  adam.update();
  const Json after = expected()["resume"][0]["parameters"];
  ASSERT_EQ(after.size(), 5);
  for (const Json &entry : after) {
    EXPECT_TRUE(near(model.get_parameter(entry["path"].get<Path>()).value(), entry["values"].get<Floats>(), 1e-6));
  }
}

using OldFormat = InFolder;

std::string u32(std::uint32_t number) { return "\xce" + little_endian(__builtin_bswap32(number), 4); }
std::string header(std::uint32_t kind) { return u32(0) + u32(1) + u32(kind); }

TEST_F(OldFormat, TakesLongEncodingsAndIgnoresTrailingBytes) {
  Parameter parameter;
  Model model;
  model.add("p", parameter);
  model.load(write_file(file, header(0x300) + u32(1) + "\xdd\0\0\0\1\xda\0\1p\xdc\0\0"s + u32(1) +
                                  "\xc6\0\0\0\4\0\0\xc0\x3f"s + u32(0) + "more"));
  EXPECT_EQ(parameter.value().to_float(), 1.5f);
}

TEST_F(OldFormat, EveryCutThrowsAndChangesNothing) {
  const std::string bytes = contents_of(sample("model_adam.bin"));
  OldModel model;
  for (std::size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_ERROR(model.load(write_file(file, bytes.substr(0, size))), "cut off");
  }
  for (const Parameter &parameter : model.parameters) EXPECT_FALSE(parameter.valid());
}

TEST_F(OldFormat, NamesTheCause) {
  const std::string start = header(0x200);
  const std::pair<std::string, const char *> cases[] = {
      {u32(0) + u32(2) + u32(0x200), "got 0.2"},
      {header(0x100), "unknown kind 0x100"},
      {contents_of(sample("optimizer_adam.bin")), "wrong kind"},
      {start + "\x90\1", "an integer must come next"},
      {start + std::string(100000, '\x91'), "an integer must come next"},
      {start + "\xdd\xff\xff\xff\xff", "at most 8 dims"},
      {header(0x300) + u32(1) + "\xdd\xff\xff\xff\xff", "at most 1024 names"},
      {header(0x300) + u32(1) + "\x90\x90" + u32(1) + "\xc4\4wxyz" + u32(0), "has no name"},
      {start + "\x91" + u32(0) + u32(1) + "\xc4\0"s, "0 bytes for the shape [0]x1"},
      {start + "\x91" + u32(2) + u32(1) + "\xc4\4wxyz", "4 bytes for the shape [2]x1"},
      {start + "\x90" + u32(2) + "\xc4\10stuvwxyz" + u32(0), "no batch"},
      {start + "\x91" + u32(0x3fffffff) + u32(1) + "\xc6\xff\xff\xff\xfc", "cut off"}};
  for (const auto &[bytes, cause] : cases) EXPECT_ERROR(Parameter().load(write_file(file, bytes)), cause);
}

}  // namespace
}  // namespace primitiv::test
