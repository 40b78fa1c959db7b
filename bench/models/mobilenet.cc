#include "bench/models/mobilenet.h"

namespace bench {
namespace {

using namespace primitiv;
namespace F = functions;
using u32 = std::uint32_t;

Node relu6(const Node &x) { return F::clamp(x, 0, 6); }

nn::Sequential conv_norm(u32 inputs, u32 outputs, u32 size, u32 stride = 1, u32 groups = 1) {
  return nn::Sequential(
      nn::Conv2d(inputs, outputs, size, {.stride = stride, .padding = size / 2, .bias = false, .groups = groups}),
      nn::BatchNorm(outputs));
}

class InvertedResidual : public nn::Sequential {
 public:
  InvertedResidual(u32 inputs, u32 expansion, u32 outputs, u32 stride) : skips_(stride == 1 && inputs == outputs) {
    const u32 hidden = inputs * expansion;
    if (expansion > 1) append(nn::Sequential(conv_norm(inputs, hidden, 1), relu6));
    append(nn::Sequential(conv_norm(hidden, hidden, 3, stride, hidden), relu6, conv_norm(hidden, outputs, 1)));
  }
  Node operator()(const Node &x) { return skips_ ? x + Sequential::operator()(x) : Sequential::operator()(x); }

 private:
  bool skips_;
};

}  // namespace

nn::Sequential make_mobilenet(u32 width, u32 classes) {
  struct Stage {
    u32 expansion, channels, blocks, stride;
  };
  constexpr Stage STAGES[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                              {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  nn::Sequential model(conv_norm(3, width, 3, 2), relu6);
  u32 inputs = width;
  for (const Stage &stage : STAGES) {
    const u32 outputs = stage.channels * width / 32;
    for (u32 i = 0; i < stage.blocks; ++i)
      model.append(
          InvertedResidual(std::exchange(inputs, outputs), stage.expansion, outputs, i == 0 ? stage.stride : 1));
  }
  const auto pool = [](const Node &x) { return F::flatten(F::adaptive_avg_pool(x, {1, 1})); };
  model.append(nn::Sequential(conv_norm(inputs, 40 * width, 1), relu6, pool, nn::Linear(40 * width, classes)));
  return model;
}

}  // namespace bench
