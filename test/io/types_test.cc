// Files of other types than F32.
#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using enum ElementType;

PRIMITIV_TEST_ON_DEVICES(TypedFiles);

TEST_P(TypedFiles, KeepEachParametersType) {
  const TemporaryFolder folder;
  for (const ElementType type : {BF16, F16}) {
    nn::BatchNorm saved(3), loaded(3);
    saved.weight.value().reset_by_vector({1.5f, -2, 4097});
    saved.cast(type);
    saved.save(folder / "model");
    const auto arrays = io::read_safetensors(folder / "model");
    EXPECT_EQ(arrays.at("weight").type, type);
    EXPECT_EQ(arrays.at("running_var").type, F32);

    loaded.load(folder / "model");
    EXPECT_EQ(loaded.weight.type(), type);
    EXPECT_EQ(loaded.weight.gradient().type(), F32);
    EXPECT_EQ(loaded.weight.value().to_vector(), (Floats{1.5f, -2, 4096}));
  }
}

TEST_P(TypedFiles, OfOtherProgramsTakeTheParametersType) {
  const TemporaryFolder folder;
  // 1 and -2.5 in bfloat16.
  io::write_safetensors(folder / "weights", {{"weight", {BF16, {1, 2}, {0x80, 0x3f, 0x20, 0xc0}}}});
  for (const ElementType type : {F32, BF16, F16}) {
    nn::Linear layer(2, 1, false);
    layer.cast(type);
    nn::load_pytorch(layer, folder / "weights");
    EXPECT_EQ(layer.weight.type(), type);
    EXPECT_EQ(layer.weight.value().to_vector(), (Floats{1, -2.5f}));
  }
}

TEST_P(TypedFiles, GiveArraysOfATensorsType) {
  const io::Array pixels{U8, {2, 3}, {1, 2, 3, 4, 5, 255}};
  EXPECT_EQ(io::to_tensor(pixels).type(), F32);
  EXPECT_EQ(io::to_array(io::to_tensor(pixels, U8)), pixels);
  EXPECT_EQ(io::to_array(io::to_batch(pixels, U8)), pixels);
  EXPECT_EQ(io::to_batch(pixels, U32).to_ids(), (Ids{1, 2, 3, 4, 5, 255}));
  EXPECT_EQ(io::to_array(F::cast(F::input<Tensor>({2}, {1, -2}), F16)), (io::Array{F16, {2}, {0, 0x3c, 0, 0xc0}}));
  EXPECT_ERROR(io::to_tensor(pixels, I64), "got I64");
}

}  // namespace
}  // namespace primitiv::test
