// Convolutions, pooling and indexing beyond 0.4's: against PyTorch, against finite differences, and at their edges.
#include "test/nn/recorded.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Spatial);

Ids pixel_labels(u32 count, u32 classes) {
  Ids labels(count);
  for (u32 i = 0; i < count; ++i) labels[i] = i * 7 / 3 % classes;
  return labels;
}

/// Each with the name of its case.
std::vector<std::pair<std::string, Form>> forms() {
  return {
      {"broadcast", FORM(x[0] * x[1] + x[2])},
      {"conv1d", FORM(F::conv1d(x[0], x[1], {.stride = 2, .padding = 1, .groups = 2}))},
      {"conv2d_same", FORM(F::conv2d(x[0], x[1], {.padding = F::SAME, .dilation = {3, 1}}))},
      {"depthwise", FORM(F::conv2d(x[0], x[1], {.stride = {2, 1}, .padding = 1, .groups = 4}))},
      {"depthwise_twice", FORM(F::conv2d(x[0], x[1], {.stride = 3, .dilation = 2, .groups = 4}))},
      {"conv3d", FORM(F::conv3d(x[0], x[1], {.stride = {1, 1, 2}, .padding = {1, 0, 1}}))},
      {"conv_transpose1d", FORM(F::conv_transpose1d(x[0], x[1], {.stride = 2, .groups = 4, .output_padding = 1}))},
      {"conv_transpose3d",
       FORM(F::conv_transpose3d(x[0], x[1], {.stride = {2, 1, 2}, .padding = {0, 0, 1}, .groups = 2}))},
      {"max_pool1d", FORM(F::max_pool(x[0], {3}, {.stride = 2, .padding = 1}))},
      {"max_pool3d", FORM(F::max_pool(x[0], {2, 2, 3}, {.stride = {{1, 1, 2}}, .padding = {1, 0, 1}}))},
      {"avg_pool3d", FORM(F::avg_pool(x[0], {3, 2, 2}))},
      {"avg_pool_same", FORM(F::avg_pool(x[0], {3, 3}, {.stride = 2, .padding = F::SAME}))},
      {"adaptive_avg_pool", FORM(F::adaptive_avg_pool(x[0], {3, 4}))},
      {"adaptive_max_pool", FORM(F::adaptive_max_pool(x[0], {5, 1, 3}))},
      {"bilinear", FORM(F::resize(x[0], 16, 4))},
      {"nearest", FORM(F::resize(x[0], 3, 9, F::Interpolation::NEAREST))},
      {"group_norm", FORM(F::group_norm(x[0], 2, x[1], x[2]))},
      {"cumsum", FORM(F::cumsum(x[0], 1))},
      {"sort_values", FORM(F::sort(x[0], 1).values)},
      {"sort_indices", FORM(F::sort(x[0], 0).indices)},
      {"scatter_add", FORM(F::scatter_add(x[0], x[1], 1, 4))},
      {"one_hot", FORM(F::one_hot(x[0], 0, 4))},
      {"einsum", FORM(F::einsum("ijk, kil -> ijl", x[0], x[1]))},
      {"einsum_diagonal", FORM(F::einsum("iji,k->ik", x[0], x[1]))},
      {"batch_to_dim", FORM(F::batch::to_dim(F::reshape(x[0], {5, 1, 3}), 1))},
      {"huber_loss", FORM(F::huber_loss(x[0], x[1], 1.5))},
      {"cross_entropy", FORM(F::cross_entropy(x[0], pixel_labels(84, 5), 2, {{1, 0.5, 2, 0}, 0.2, 4}))},
  };
}

TEST_P(Spatial, FunctionsMatchPyTorch) {
  const Recorded recorded("spatial");
  warnings_of([&] {
    for (const auto &[name, form] : forms()) recorded.expect(name, form.on_nodes, form.on_tensors);
  });
}

TEST(SpatialOnNaive, FunctionsHaveRightSecondDerivatives) {
  Device::set_default(shared_device("naive"));
  const Recorded recorded("spatial");
  for (const auto &[name, form] : forms()) {
    if (name == "sort_indices" || name == "one_hot") continue;
    Tensors inputs;
    for (const Shape &shape : recorded.argument_shapes(name))
      inputs.push_back(tensor(shape, random_floats(shape.size(), inputs.size(), 0, 3)));
    if (name == "scatter_add") inputs[1] = tensor(inputs[1].shape(), {0.5, 2.5, 0.5});
    const auto loss = [on_nodes = form.on_nodes](const Nodes &x) { return F::sin(on_nodes(x)); };
    const GradientReport report = check_gradients(loss, inputs, {.samples = 12, .second_order = true});
    EXPECT_TRUE(report.ok() && report.second_order) << name << ": " << report;
  }
}

TEST_P(Spatial, LayersMatchPyTorch) {
  const Recorded recorded("steps");
  EXPECT_LIKE_PYTORCH("conv1d", nn::Conv1d(4, 2, 3, {.dilation = 2, .groups = 2}), layer(x[0]));
  EXPECT_LIKE_PYTORCH("conv3d", nn::Conv3d(2, 1, {3, 1, 2}, {.padding = {1, 0, 1}}), layer(x[0]));
  EXPECT_LIKE_PYTORCH("conv_transpose2d",
                      nn::ConvTranspose2d(3, 6, {3, 2}, {.stride = 2, .groups = 3, .output_padding = {1, 0}}),
                      layer(x[0]));
  EXPECT_LIKE_PYTORCH("rms_norm", nn::RMSNorm(8), layer(x[0]));
}

struct GraphAttention : Model {
  GraphAttention() {
    add("project", project);
    add("score", score);
  }

  template <typename Var>
  Var operator()(const Var &x) {
    const Var sources = F::input_ids<Var>({1, 8}, {0, 1, 2, 3, 3, 0, 2, 4});
    const Var targets = F::input_ids<Var>({1, 8}, {1, 0, 1, 1, 2, 2, 2, 4});
    const Var h = project(x), messages = F::gather(h, sources, 1);
    const Var scores = F::prelu(score(F::concat({messages, F::gather(h, targets, 1)}, 0)), 0.2);
    const Var powers = F::exp(scores - F::gather(F::scatter_max(scores, targets, 1, 5), targets, 1));
    const Var shares = powers / F::gather(F::scatter_add(powers, targets, 1, 5), targets, 1);
    return F::scatter_add(messages * shares, targets, 1, 5);
  }

  nn::Linear project{4, 3, false}, score{6, 1, false};
};

struct UNet : Model {
  UNet() {
    add("down", down);
    add("middle", middle);
    add("up", up);
    add("head", head);
  }

  template <typename Var>
  Var operator()(const Var &x) {
    const Var skip = down(x), low = middle(skip);
    return F::cross_entropy(head(F::concat({skip, up(low), F::resize(low, 8, 6)}, 2)), pixel_labels(96, 3), 2);
  }

  nn::Sequential down{nn::Conv2d(3, 4, 3, {.padding = F::SAME}), nn::GroupNorm(2, 4),
                      [](const auto &x) { return F::silu(x); }};
  nn::Sequential middle{[](const auto &x) {
                          return F::max_pool(x, {2, 2});
                        },
                        nn::Conv2d(4, 6, 3, {.padding = 1, .groups = 2}), [](const auto &x) { return F::relu(x); }};
  nn::ConvTranspose2d up{6, 2, 2, {.stride = 2}};
  nn::Conv2d head{12, 3, 1};
};

TEST_P(Spatial, GraphAttentionAndAUNetMatchPyTorch) {
  const Recorded recorded("steps");
  EXPECT_LIKE_PYTORCH("graph_attention", GraphAttention(), layer(x[0]));
  EXPECT_LIKE_PYTORCH("unet", UNet(), layer(x[0]));
}

TEST_P(Spatial, LongRowsSortAsTheStandardLibraryDoes) {
  for (const u32 length : {2U, 9U, 1000U, 2049U, uses_gpu_back_end(device()) || spec() == "eigen" ? 70001U : 33U}) {
    Floats numbers = random_floats(2 * length, length, -300, 300);
    for (std::size_t i = 0; i < numbers.size(); i += 3) numbers[i] = std::round(numbers[i]);
    const Tensor x = tensor(Shape({length}, 2), numbers);
    for (const u32 kept : {0U, 1U, std::min(length, 13U), length / 2}) {
      Floats expected;
      for (const u32 start : {0U, length}) {
        Ids order(length);
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](u32 i, u32 j) {
          return kept == 0 ? numbers[start + i] < numbers[start + j] : numbers[start + i] > numbers[start + j];
        });
        expected.insert(expected.end(), order.begin(), order.begin() + (kept == 0 ? length : kept));
      }
      EXPECT_TRUE(near((kept == 0 ? F::sort(x, 0) : F::topk(x, kept, 0)).indices, expected, 0))
          << length << " " << kept;
    }
  }
}

TEST_P(Spatial, ManyShortRowsSortApart) {
  constexpr u32 LENGTH = 11, ROWS = 301;
  Floats numbers = random_floats(LENGTH * ROWS, 1);
  const Tensor x = tensor({LENGTH, ROWS}, numbers);
  for (auto row = numbers.begin(); row != numbers.end(); row += LENGTH) std::sort(row, row + LENGTH);
  EXPECT_TRUE(near(F::sort(x, 0).values, numbers, 0));
  EXPECT_TRUE(near(F::topk(x, 3, 0).values, F::slice(F::flip(tensor(x.shape(), numbers), 0), 0, 0, 3).to_vector(), 0));
}

TEST_P(Spatial, ALargeScatterAddsEachNumberOnce) {
  const Shape shape{64, 1024};
  for (const u32 indices_in_row : {1U, 64U}) {
    const Ids places = random_ids(indices_in_row * 1024, 1, 3);
    Floats expected(64 * 3);
    for (u32 i = 0; i < shape.size(); ++i) {
      expected[i % 64 + 64 * places[i / (64 / indices_in_row)]] += static_cast<float>(i % 64);
    }
    const Tensor x = F::cast(F::broadcast(tensor({64}, counting(64, 0)), 1, 1024), ElementType::BF16);
    EXPECT_TRUE(near(F::scatter_add(x, F::input_ids<Tensor>({indices_in_row, 1024}, places), 1, 3), expected, 0));
  }
}

TEST_P(Spatial, FunctionsBehaveAtTheirEdges) {
  const float nan = NOT_A_NUMBER;
  const Array odd = {{7}, {nan, 0.0f, INF, -0.0f, -INF, -nan, -1}}, logits = {{2, 2}, {0, 0, nan, INF}};
  expect_results({
      {FORM(F::sort(x[0], 0).indices), {odd}, {{7}, {4, 6, 1, 3, 2, 0, 5}}},
      {FORM(F::sort(x[0], 1).indices), {odd}, {{7}, Floats(7)}},
      {FORM(F::cumsum(x[0], 0)), {{{3}, {1, INF, 2}}}, {{3}, {1, INF, INF}}, {3, 2, 1}},
      {FORM(F::scatter_add(x[0], x[1], 0, 2)), {{{3}, {1, 2, 4}}, {{3}, {1, 1, 1}}}, {{2}, {0, 7}}, {1, 1, 1}},
      {FORM(F::scatter_max(x[0], x[1], 0, 4)),
       {{{6}, {-900, 2, 5, 5, nan, 7}}, {{6}, {3, 1, 1, 1, 2, 2}}},
       {{4}, {-INF, 5, nan, -900}},
       {1, 0, 1, 0, 1, 0}},
      {FORM(F::scatter_max(x[0], x[1], 1, 2)),
       {{{2, 3}, {1, 6, 2, 5, 3, 4}}, {Shape({1, 3}, 2), {0, 1, 0, 1, 1, 1}}},
       {Shape({2, 2}, 2), {3, 6, 2, 5, -INF, -INF, 3, 6}},
       {0, 2, 1, 1, 2, 0}},
      {FORM(F::scatter_max(x[0], x[1], 1, 2)), {{{2}, {1, 6}}, {{}, {1}}}, {{2, 2}, {-INF, -INF, 1, 6}}, {1, 1}},
      {FORM(F::einsum("i,i", x[0], x[0])), {{{2}, {3, 4}}}, {{}, {25}}},
      {FORM(F::einsum("j,i", x[0], x[0] + 1)), {{{2}, {1, 2}}}, {{2, 2}, {2, 3, 4, 6}}},
      {FORM(F::cross_entropy(x[0], {0, ~0U}, 0, {{}, 0.5, ~0U})), {logits}, {{}, {std::log(2.f)}}, {-0.25, 0.25, 0, 0}},
      {FORM(F::cross_entropy(x[0], {7, 7}, 0, {.ignored = 7})), {logits}, {{}, {0}}, {0, 0, 0, 0}},
  });
}

TEST(SpatialOnNaive, FunctionsRefuseBadArguments) {
  Device::set_default(shared_device("naive"));
  Graph graph;
  const Graph::Scope scope(graph);
  const Shape m({4, 3}, 2), images{4, 4, 6};
  expect_errors({
      {FORM(F::conv2d(x[0], x[1], {.groups = 0})), {images, {1, 1, 6, 2}}},
      {FORM(F::conv2d(x[0], x[1], {.groups = 2})), {images, {1, 1, 6, 2}}},
      {FORM(F::conv2d(x[0], x[1], {.groups = 2})), {images, {1, 1, 3, 3}}},
      {FORM(F::conv2d(x[0], x[1], {.groups = 2})), {images, Shape({1, 1, 3, 2}, 2)}},
      {FORM(F::conv2d(x[0], x[1], {.stride = {1, 1, 1}})), {images, {1, 1, 6}}},
      {FORM(F::conv2d(x[0], x[1], {.output_padding = 1})), {images, {1, 1, 6}}},
      {FORM(F::conv1d(x[0], x[1])), {images, {1, 4}}},
      {FORM(F::conv3d(x[0], x[1])), {images, {1, 1, 7}}},
      {FORM(F::conv_transpose2d(x[0], x[1], {.padding = F::SAME})), {images, {1, 1, 1, 6}}},
      {FORM(F::max_pool(x[0], {})), {images}},
      {FORM(F::max_pool(x[0], {2})), {images}},
      {FORM(F::avg_pool(x[0], {2, 0})), {images}},
      {FORM(F::adaptive_avg_pool(x[0], {1, 1, 1, 1})), {images}},
      {FORM(F::resize(x[0], 0, 1)), {images}},
      {FORM(F::group_norm(x[0], 4, x[1], x[1])), {images, {6}}},
      {FORM(F::group_norm(x[0], 2, x[1], x[1])), {images, {4}}},
      {FORM(F::scatter_add(x[0], x[1], 0, 2)), {m, {3}}},
      {FORM(F::scatter_add(x[0], x[0], 0, 0)), {m}},
      {FORM(F::scatter_max(x[0], x[1], 0, 2)), {m, {3}}},
      {FORM(F::one_hot(x[0], 0, 2)), {m}},
      {FORM(F::cumsum(x[0], 8)), {m}},
      {FORM(F::sort(x[0], 8).values), {m}},
      {FORM(F::batch::to_dim(x[0], 1)), {m}},
      {FORM(F::batch::from_dim(x[0], 1)), {m}},
      {FORM(F::huber_loss(x[0], x[0], 0)), {m}},
      {FORM(F::huber_loss(x[0], x[1])), {m, {4}}},
      {FORM(F::cross_entropy(x[0], {0, 1}, 0)), {m}},
      {FORM(F::cross_entropy(x[0], Ids(6, 4), 0)), {m}},
      {FORM(F::cross_entropy(x[0], Ids(6), 0, {.class_weights = {1}})), {m}},
      {FORM(F::cross_entropy(x[0], Ids(6), 0, {.label_smoothing = 2})), {m}},
      {FORM(F::cross_entropy(x[0], x[1], 0)), {m, Shape({1, 3}, 2)}},
  });
  const Tensor x = F::ones<Tensor>(m);
  for (const char *equation :
       {"ij", "i,ij->j", "ij,ji->i", "ij,ij->k", "ij,ij->ii", "ij,ij,ij->", "...j,ij", "ij->i,j"})
    EXPECT_ERROR(F::einsum(equation, x, x), "einsum");
  EXPECT_ERROR(F::ones<Tensor>({3}) + F::ones<Tensor>({1, 3}), "broadcast");
  EXPECT_ERROR(nn::Conv2d(4, 6, 1, {.groups = 3}), "groups");
  EXPECT_ERROR(nn::GroupNorm(3, 4), "groups");
}

}  // namespace
}  // namespace primitiv::test
