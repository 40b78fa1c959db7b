// Files go to NumPy and Python's safetensors, and back. exchange.py is the other side.
#include <cstdlib>

#include "primitiv/tensor/arrays.h"
#include "test/io/files.h"

namespace primitiv::test {
namespace {

class Python : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    const char *ci = std::getenv("CI");
    if (!run("nothing") && (ci == nullptr || std::string(ci) != "true")) {
      GTEST_SKIP() << PYTHON << " lacks the packages of test/requirements.txt";
    }
  }

  bool run(const std::string &step) const {
    setenv("PYTHON", PYTHON, 1);
    setenv("SCRIPT", EXCHANGE_SCRIPT, 1);
    setenv("FOLDER", folder.path().c_str(), 1);
    return std::system((R"("$PYTHON" -B "$SCRIPT" "$FOLDER" )" + step).c_str()) == 0;
  }
};

TEST_F(Python, ReadsACheckpointAndRewritesIt) {
  SampleModel model;
  model.fill();
  model.save(folder / "model");
  ASSERT_TRUE(run("check_and_rewrite_model"));
  for (const char *name : {"with metadata", "without metadata"}) {
    SampleModel loaded;
    loaded.load(folder / name);
    EXPECT_TRUE(loaded.is_filled()) << name;
  }
  for (const char *name : {"float16", "float32", "float64"}) {
    Parameter parameter;
    parameter.load(folder / name);
    EXPECT_EQ(parameter.shape(), Shape({2, 3}));
    EXPECT_EQ(parameter.value().to_vector(), counting(6)) << name;
  }
}

TEST_F(Python, ArraysOfEveryTypeAndOrderComeBack) {
  ASSERT_TRUE(run("write_arrays"));
  const std::map<std::string, io::Array> arrays = io::read_safetensors(folder / "all");
  io::write_safetensors(folder / "all back", arrays);
  for (const auto &[name, array] : arrays) {
    for (const char *order : {" C<", " F<", " C>", " F>"}) {
      EXPECT_TRUE(io::read_npy(folder / (name + order + ".npy")) == array) << name << order;
    }
    io::write_npy(folder / (name + " back.npy"), array);
    if (array.bytes.empty()) continue;
    const Tensor x = io::to_tensor(array);
    io::write_npy(folder / (name + " tensor.npy"), io::to_array(x));
    io::write_npy(folder / (name + " storage.npy"), io::to_array(x.flatten()));
  }
  EXPECT_TRUE(run("check_arrays"));
}

}  // namespace
}  // namespace primitiv::test
