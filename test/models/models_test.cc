// The tiny models of make_fixtures.py through the library, against what transformers and timm computed with them.
// test/examples/published_test.py has the settings, the data files and the losses of training, through the commands.
#include "primitiv/models.h"

#include <filesystem>
#include <fstream>

#include "test/support/api.h"

namespace primitiv::test {
namespace {

using models::Example;
using Names = std::vector<std::string>;

const Names TEXTS = {"the cats sat on a mat .", "bad [PAD] film", "a very , very good dog ran in the park !"};

std::string folder_of(const std::string &name) { return fixture_path("architectures/" + name); }

Floats expected_logits(const std::string &name) {
  std::ifstream file(folder_of("logits.txt"));
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(name + " ")) continue;
    std::istringstream numbers(line.substr(name.size()));
    return {std::istream_iterator<float>(numbers), {}};
  }
  throw std::runtime_error("no logits for " + name);
}

Ids some_ids(u32 first, u32 end) {
  Ids ids;
  for (u32 i = first; i < end; ++i) ids.push_back((7 + 37 * i) % 344);
  return ids;
}

Tensor first_logits(models::LanguageModel &model, const Tensor &states) {
  return F::slice(model.logits(states), 0, 0, 4);
}
Tensor first_logits(models::LanguageModel &model) {
  return first_logits(model, model.states<Tensor>({some_ids(0, 20)}));
}

Floats logits_of(const std::vector<models::Prediction> &predictions) {
  Floats all;
  for (const models::Prediction &each : predictions) all.insert(all.end(), each.logits.begin(), each.logits.end());
  return all;
}

Tensor image_logits(models::ImageClassifier &classifier) {
  data::Image image = {32, 32, 3, {}};
  for (u32 i = 0; i < 3 * 32 * 32; ++i) image.pixels.push_back(3 * (i % 32) + 5 * (i / 32 % 32) + 70 * (i / 1024));
  return classifier.logits<Tensor>({image.shape(), classifier.prepare(image).pixels, {}});
}

/// Of lengths from 2 to 31, of which the last half is scored.
std::vector<Example> ragged_examples(u32 count) {
  std::vector<Example> examples;
  for (const u32 length : random_ids(count, 1, 30)) {
    Example &example = examples.emplace_back(Example{random_ids(length + 2, examples.size(), 344)});
    for (u32 i = 0; i < length + 2; ++i) example.is_scored.push_back(2 * i >= length);
  }
  return examples;
}

Floats weights_of(const Model &model) {
  Floats all;
  for (const auto &[path, parameter] : model.get_all_parameters()) {
    for (const float weight : parameter->value().to_vector()) all.push_back(weight);
  }
  return all;
}

class Published : public ::testing::Test {
 protected:
  Published() {
    Device::set_default(shared_device("eigen"));
    Device::get_default().set_seed(1);
    Graph::set_default(graph_);
  }

  Graph graph_;
  TemporaryFolder scratch_;
};

TEST_F(Published, DecodersGiveTheLogitsOfTransformersAlsoWhenSaved) {
  for (const std::string name : {"llama3", "mistral", "qwen2", "qwen3", "gemma3"}) {
    models::LanguageModel model(folder_of(name));
    EXPECT_TRUE(near(first_logits(model), expected_logits(name), 1e-4)) << name;
    model.cast(ElementType::F32);
    model.save_pretrained(scratch_ / name);
    EXPECT_EQ(io::read_safetensors(scratch_ / name + "/model.safetensors"),
              io::read_safetensors(folder_of(name) + "/model.safetensors"));
    models::LanguageModel saved(scratch_ / name);
    EXPECT_TRUE(near(first_logits(saved), expected_logits(name), 1e-4)) << name;
  }
}

TEST_F(Published, ACacheContinuesWhereItWasTruncated) {
  models::LanguageModel model(folder_of("gemma3")), other(folder_of("gemma3"));
  models::Cache cache;
  const Tensor start = F::slice(model.states(some_ids(0, 12), cache), 1, 0, 9);
  cache.truncate(9);
  const Tensor middle = model.states(some_ids(9, 10), cache), end = model.states(some_ids(10, 20), cache);
  EXPECT_TRUE(near(first_logits(model, F::concat({start, middle, end}, 1)), expected_logits("gemma3"), 1e-4));
  EXPECT_THROW(other.states({1}, cache), Error);
  EXPECT_THROW(model.states(Ids(109, 1), cache), Error);
  EXPECT_THROW(model.states({344}, cache), Error);
  EXPECT_EQ(cache.ids(), some_ids(0, 20));
}

TEST_F(Published, PackedExamplesHaveTheLossAndGradientsOfSeparateOnes) {
  models::LanguageModel model(folder_of("gemma3"));
  model.cast(ElementType::F32);
  Parameter &table = model.get_parameter({"model.embed_tokens", "weight"});
  float loss = 0;
  for (const Example &example : ragged_examples(5)) {
    const Node logits = model.logits(model.states<Node>({{example.ids.begin(), example.ids.end() - 1}}));
    Ids targets;
    for (u32 i = 1; i < example.ids.size(); ++i) targets.push_back(example.is_scored[i] ? example.ids[i] : 999);
    const Node total = F::sequence_cross_entropy(logits, targets, 999) * models::count_scored(example);
    total.backward();
    loss += total.to_float();
  }
  const Floats gradient = table.gradient().to_vector();
  for (const bool recompute : {false, true}) {
    table.reset_gradient();
    const Node total = model.total_loss<Node>(ragged_examples(5), recompute);
    total.backward();
    EXPECT_TRUE(near(total, {loss}));
    EXPECT_TRUE(near(table.gradient(), gradient, 1e-3));
  }
}

TEST_F(Published, GenerationCallsBackAndReusesOnlyWhatThePromptStartsWith) {
  models::LanguageModel model(folder_of("mistral"));
  const Ids whole = models::generate(model, some_ids(0, 5), {.max_new_tokens = 8});
  models::Cache cache;
  models::generate(model, {7, 44, 1, 2, 3, 4, 5}, {.max_new_tokens = 2}, {}, &cache);
  Ids seen;
  const auto take_three = [&](u32 id) { return seen.push_back(id), seen.size() < 3; };
  EXPECT_EQ(models::generate(model, some_ids(0, 5), {}, take_three, &cache), Ids(whole.begin(), whole.begin() + 3));
  EXPECT_EQ(seen, Ids(whole.begin(), whole.begin() + 3));
  EXPECT_EQ(models::generate(model, Ids(126, 1), {}).size(), 2);
  EXPECT_THROW(models::generate(model, {}, {}), Error);
}

TEST_F(Published, AnAdapterOfPeftIsAppliedSavedAndMerged) {
  models::LanguageModel model(folder_of("qwen3"));
  models::Adapter::from_pretrained(model, folder_of("adapter")).save_pretrained(scratch_ / "adapter");
  EXPECT_TRUE(near(first_logits(model), expected_logits("qwen3"), 1e-4));
  EXPECT_TRUE(std::filesystem::equivalent(models::base_folder_of(scratch_ / "adapter"), folder_of("qwen3")));
  {
    models::Adapter adapter = models::Adapter::from_pretrained(model, scratch_ / "adapter");
    EXPECT_TRUE(near(first_logits(model), expected_logits("adapter"), 1e-4));
    adapter.merge();
  }
  EXPECT_TRUE(near(first_logits(model), expected_logits("adapter"), 1e-4));
  EXPECT_THROW(models::Adapter(model, {.targets = {"c_attn"}}), Error);
  EXPECT_THROW(models::base_folder_of(folder_of("adapter")), Error);
}

TEST_F(Published, ShuffledBatchesAreBalancedAndCoverEachEpoch) {
  models::LanguageModel model(folder_of("llama3"));
  const std::vector<Example> examples = ragged_examples(80);
  std::size_t all = 0;
  for (const Example &example : examples) all += example.ids.size() - 1;
  models::Trainer trainer(model, examples, {.epochs = 2, .batch = 8});
  ASSERT_EQ(trainer.options().steps, 20);
  std::vector<std::size_t> epochs[2];
  for (std::vector<std::size_t> &tokens : epochs) {
    while (tokens.size() < 10) tokens.push_back(trainer.step().items);
    EXPECT_EQ(std::accumulate(tokens.begin(), tokens.end(), std::size_t{0}), all);
    // The first five are of one pool. At random, their standard deviation would be 24 tokens.
    const auto [least, most] = std::minmax_element(tokens.begin(), tokens.begin() + 5);
    EXPECT_LT(*most - *least, 8);
  }
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_THROW(trainer.step(), Error);
}

TEST_F(Published, TextClassifiersGiveTheLogitsOfTransformersAlsoWhenSaved) {
  for (const std::string name : {"bert", "roberta", "distilbert"}) {
    models::TextClassifier classifier(folder_of(name));
    EXPECT_EQ(classifier.classes(), (Names{"no", "maybe", "yes"}));
    EXPECT_TRUE(near(logits_of(classifier.predict(TEXTS)), expected_logits(name), 1e-4)) << name;
    classifier.save_pretrained(scratch_ / name);
    EXPECT_TRUE(near(logits_of(models::TextClassifier(scratch_ / name).predict(TEXTS)), expected_logits(name), 1e-4));
  }
}

TEST_F(Published, ImageClassifiersGiveTheLogitsOfTransformersAndTimmAlsoWhenSaved) {
  for (const std::string name : {"vit", "transformers-resnet", "timm-vit"}) {
    models::ImageClassifier classifier(folder_of(name));
    EXPECT_TRUE(near(image_logits(classifier), expected_logits(name), 1e-4)) << name;
    classifier.save_pretrained(scratch_ / name);
    models::ImageClassifier saved(scratch_ / name);
    EXPECT_TRUE(near(image_logits(saved), expected_logits(name), 1e-4)) << name;
    models::ImageClassifier resized(folder_of(name), {"a", "b"}, 16);
    resized.save_pretrained(scratch_ / name);
    EXPECT_EQ(models::ImageClassifier(scratch_ / name).size(), 16);
  }
}

TEST_F(Published, ANewLastLayerKeepsTheClassesThatWereKnown) {
  EXPECT_EQ(models::TextClassifier(folder_of("bert"), {"yes", "no", "maybe"}).classes(), (Names{"no", "maybe", "yes"}));
  models::TextClassifier classifier(folder_of("bert"), {"yes", "never", "no", "always"});
  EXPECT_EQ(classifier.known_classes(), 2);
  const Floats logits = classifier.predict({TEXTS[0]})[0].logits, expected = expected_logits("bert");
  EXPECT_TRUE(near(Floats{logits[2], logits[0]}, {expected[0], expected[2]}, 1e-4));
  EXPECT_EQ(classifier.own_labels({0, 1}, {"no", "yes"}), (Ids{2, 0}));
  EXPECT_EQ(classifier.own_labels({0, 1}, {"3", "1"}), (Ids{3, 1}));
  EXPECT_THROW(classifier.own_labels({0, 1}, {"no", "1"}), Error);
  EXPECT_THROW(models::TextClassifier(folder_of("bert"), {"a", "a"}), Error);
}

TEST_F(Published, ARunWithDropoutResumesToTheSameBits) {
  const models::LabelledTexts samples = {TEXTS, {0, 1, 0}, {"a", "b"}};
  const models::TrainingOptions options = {.steps = 5, .batch = 2, .rate = 0.01f};
  models::TextClassifier first(folder_of("bert"), samples.classes), second(folder_of("bert"), samples.classes);
  models::Trainer whole(first, samples, options), resumed(second, samples, options);
  for (int i = 0; i < 3; ++i) whole.step();
  whole.save_checkpoint(scratch_ / "run");
  whole.run();
  resumed.load_checkpoint(scratch_ / "run");
  EXPECT_EQ(resumed.steps_done(), 3);
  resumed.run();
  EXPECT_EQ(weights_of(first), weights_of(second));
  EXPECT_FALSE(first.training());
  EXPECT_THROW(models::Trainer(second, {TEXTS, {1, 1, 0}, {"a", "b"}}, options).load_checkpoint(scratch_ / "run"),
               Error);
}

TEST_F(Published, SavingRefusesAnOverflowAndAnotherModelsFiles) {
  models::LanguageModel model(folder_of("llama3"));
  std::ofstream(scratch_ / "chat_template.jinja") << "another's";
  EXPECT_THROW(model.save_pretrained(scratch_.path()), Error);
  model.get_parameter({"model.norm", "weight"}).value().reset(1e6);
  EXPECT_THROW(model.save_pretrained(scratch_ / "half", ElementType::F16), Error);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch_.path()), {}), 1);
}

TEST(Evaluation, CountsEachClassAndLeavesOutWhatWasSkipped) {
  const models::Prediction a = {0, 0, {std::log(3.f), 0}}, b = {1, 0, {0, std::log(3.f)}};
  const models::Evaluation evaluation({a, a, a, b, {}}, {0, 0, 1, 1, 1}, {"a", "b\x1b"});
  EXPECT_EQ(evaluation.accuracy, 0.75);
  EXPECT_NEAR(evaluation.loss, -(3 * std::log(0.75) + std::log(0.25)) / 4, 1e-6);
  std::ostringstream table;
  table << evaluation;
  EXPECT_CONTAINS(table.str(), "66.67%  100.00%   80.00%        2  a\n  100.00%   50.00%   66.67%        2  b\\x1b\n");
  EXPECT_THROW(models::Evaluation({a}, {2}, {"a", "b"}), Error);
}

}  // namespace
}  // namespace primitiv::test
