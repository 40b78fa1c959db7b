// The Vision Transformer (Dosovitskiy et al., 2021), as transformers and as timm publish it.
#include <deque>

#include "primitiv/models/activation.h"
#include "primitiv/models/networks.h"
#include "primitiv/train/initializers.h"

namespace primitiv::models {
namespace {

constexpr u32 MOST_SIDE = 4096;

/// A side that is given alone or as a pair. Only squares are supported.
u32 side_of(const Json &setting, u32 usual) {
  if (!setting.is_list()) return setting.size(usual, MOST_SIDE);
  const std::vector<Json> sides = setting.items();
  if (sides.size() != 2 || sides[0] != sides[1]) setting.refuse("squares");
  return sides[0].size({}, MOST_SIDE);
}

struct VitConfig {
  explicit VitConfig(const Json &json)
      : is_timm(!json.contains("model_type")),
        activation(is_timm ? json["model_args"]["act_layer"] : json["hidden_act"], "gelu") {
    is_timm ? read_timm(json) : read_transformers(json);
    if (side < patch) json.fail(fmt::format("has images of {} pixels, which are smaller than a patch", side));
  }

  const char *name(const char *in_transformers, const char *in_timm) const {
    return is_timm ? in_timm : in_transformers;
  }

  bool is_timm, qkv_bias = true;
  Activation activation;
  u32 side = 0, patch = 0, width = 0, hidden = 0, layers = 0, heads = 0;
  float eps = 1e-6f, dropout = 0, attention_dropout = 0, head_dropout = 0;

 private:
  void read_transformers(const Json &json) {
    json["num_channels"].require(3U);
    side = side_of(json["image_size"], 224);
    patch = side_of(json["patch_size"], 16);
    width = json["hidden_size"].size(768);
    hidden = json["intermediate_size"].size(3072);
    layers = json["num_hidden_layers"].size(12, MOST_LAYERS);
    heads = heads_of(json["num_attention_heads"], 12, width);
    json["head_dim"].require(width / heads);
    qkv_bias = json["qkv_bias"].flag(true);
    eps = json["layer_norm_eps"].number(1e-12);
    dropout = json["hidden_dropout_prob"].probability();
    attention_dropout = json["attention_probs_dropout_prob"].probability();
  }

  void read_timm(const Json &json) {
    read_timm_name(json["architecture"]);
    const Json arguments = json["model_args"];
    const std::vector<Json> input = json["pretrained_cfg"]["input_size"].items();
    side = side_of(arguments["img_size"], input.size() == 3 ? input[1].size({}, MOST_SIDE) : side);
    patch = side_of(arguments["patch_size"], patch);
    width = arguments["embed_dim"].size(width);
    hidden = std::clamp<double>(width * arguments["mlp_ratio"].positive(4), 1, Json::MOST_SIZE);
    layers = arguments["depth"].size(layers, MOST_LAYERS);
    heads = heads_of(arguments["num_heads"], heads, width);
    qkv_bias = arguments["qkv_bias"].flag(true);
    attention_dropout = arguments["attn_drop_rate"].probability();
    head_dropout = arguments["drop_rate"].probability();
    json["global_pool"].require("token");
    refuse_other_arguments(arguments,
                           {"img_size", "patch_size", "embed_dim", "mlp_ratio", "depth", "num_heads", "qkv_bias",
                            "attn_drop_rate", "drop_rate", "act_layer", "num_classes"},
                           Json::parse(R"({"in_chans": 3, "global_pool": "token", "class_token": true, "reg_tokens": 0,
                                           "drop_path_rate": 0, "pos_drop_rate": 0, "proj_drop_rate": 0})",
                                       "timm's defaults"));
  }

  /// Takes the sizes from a name such as vit_small_patch16_224.
  void read_timm_name(const Json &architecture) {
    const std::pair<const char *, u32> WIDTHS[] = {{"tiny", 192}, {"small", 384}, {"base", 768}, {"large", 1024}};
    for (const auto &[size, size_width] : WIDTHS) {
      for (const u32 patch_side : {8, 16, 32}) {
        for (const u32 image_side : {224, 384}) {
          if (architecture != fmt::format("vit_{}_patch{}_{}", size, patch_side, image_side)) continue;
          side = image_side;
          patch = patch_side;
          width = size_width;
          layers = width == 1024 ? 24 : 12;
          heads = width / 64;
          return;
        }
      }
    }
    architecture.refuse("names like vit_small_patch16_224, from tiny to large");
  }
};

struct VitBlock : Model {
  explicit VitBlock(const VitConfig &config)
      : c(config),
        attention_norm(c.width, true, c.eps),
        mlp_norm(c.width, true, c.eps),
        out(c.width, c.width),
        up(c.width, c.hidden),
        down(c.hidden, c.width) {
    if (c.is_timm) {
      add("attn.qkv", projections.emplace_back(c.width, 3 * c.width, c.qkv_bias));
    } else {
      for (const char *part : {"query", "key", "value"})
        add(fmt::format("attention.attention.{}", part), projections.emplace_back(c.width, c.width, c.qkv_bias));
    }
    add(c.name("layernorm_before", "norm1"), attention_norm);
    add(c.name("attention.output.dense", "attn.proj"), out);
    add(c.name("layernorm_after", "norm2"), mlp_norm);
    add(c.name("intermediate.dense", "mlp.fc1"), up);
    add(c.name("output.dense", "mlp.fc2"), down);
  }

  /// Of the last block only the class token is read, so the patches are needed only as keys and values.
  template <NodeOrTensor Var>
  Var operator()(Var x, bool is_training, bool is_last) {
    const auto drop = [&](const Var &y) { return F::dropout(y, c.dropout, is_training && c.dropout > 0); };
    const auto wanted = [&](const Var &y) { return is_last ? F::slice(y, 1, 0, 1) : y; };
    const Var h = attention_norm(x);
    std::vector<Var> qkv;
    qkv.reserve(projections.size());
    for (nn::Linear &projection : projections) qkv.push_back(projection(h));
    if (c.is_timm) qkv = F::split(qkv[0], 0, 3);
    const F::AttentionOptions options = {.heads = c.heads, .dropout = is_training ? c.attention_dropout : 0};
    x = wanted(x) + drop(out(F::attention(wanted(qkv[0]), qkv[1], qkv[2], options)));
    return x + drop(down(c.activation(up(mlp_norm(x)))));
  }

  const VitConfig &c;
  nn::LayerNorm attention_norm, mlp_norm;
  std::deque<nn::Linear> projections;  ///< One for the queries, keys and values together, or one for each.
  nn::Linear out, up, down;
};

class Vit : public ImageNetwork {
 public:
  Vit(const Json &json, Model &owner)
      : c_(json),
        patches_(3, c_.width, c_.patch, {.stride = c_.patch}),
        class_token_({c_.width}, initializers::Constant(0)),
        positions_({c_.width, grid() * grid() + 1}, initializers::Constant(0)),
        norm_(c_.width, true, c_.eps) {
    owner.add(c_.name("vit.embeddings.patch_embeddings.projection", "patch_embed.proj"), patches_);
    owner.add(c_.name("vit.embeddings.cls_token", "cls_token"), class_token_);
    owner.add(c_.name("vit.embeddings.position_embeddings", "pos_embed"), positions_);
    for (u32 i = 0; i < c_.layers; ++i)
      owner.add(c_.name("vit.encoder.layer.", "blocks.") + std::to_string(i), blocks_.emplace_back(c_));
    owner.add(c_.name("vit.layernorm", "norm"), norm_);
    features = c_.width;
    head_name = c_.name("classifier", "head");
    usual_rate = 1e-4f;
    architecture = c_.name("ViTForImageClassification", "");
  }

  Node pool(const Node &images, bool is_training) override { return run(images, is_training); }
  Tensor pool(const Tensor &images, bool is_training) override { return run(images, is_training); }

  std::string name_for(const std::string &key) const override {
    if (c_.is_timm || key.starts_with("classifier.")) return key;
    const std::string name = with_prefix("vit.", key);
    return name.starts_with("vit.pooler.") ? "" : name;
  }

  /// Interpolates the table of positions, which fine-tuning then adjusts.
  Json resize(u32 side, const Json &config) override {
    if (side == c_.side) return config;
    PRIMITIV_REQUIRE(side % c_.patch == 0, "ImageClassifier: the size must be a multiple of the patch size {}, got {}",
                     c_.patch, side);
    const Tensor table = positions_.value();
    const Tensor planes = F::reshape(F::transpose(F::slice(table, 1, 1, table.shape()[1])), {grid(), grid(), c_.width});
    c_.side = side;
    const Tensor patches = F::transpose(F::reshape(F::resize(planes, grid(), grid()), {grid() * grid(), c_.width}));
    const Tensor resized = F::concat({F::slice(table, 1, 0, 1), patches}, 1);
    positions_.init(resized.shape(), resized.to_vector(), positions_.device());
    if (!c_.is_timm) return config.with({{"image_size", side}});
    return config.with({{"model_args", config["model_args"].with({{"img_size", side}})}});
  }

 private:
  u32 grid() const { return c_.side / c_.patch; }

  template <NodeOrTensor Var>
  Var run(const Var &images, bool is_training) {
    PRIMITIV_REQUIRE(images.shape()[0] == c_.side && images.shape()[1] == c_.side,
                     "ImageClassifier: this ViT needs images of {0} x {0}, got {1}", c_.side,
                     images.shape().to_string());
    const Var patches = F::transpose(F::reshape(patches_(images), {grid() * grid(), c_.width}));
    Var x = F::cast(F::concat({F::parameter<Var>(class_token_), patches}, 1), ElementType::F32);
    x = F::dropout(x + F::parameter<Var>(positions_), c_.dropout, is_training && c_.dropout > 0);
    for (VitBlock &block : blocks_) x = block(x, is_training, &block == &blocks_.back());
    return F::dropout(norm_(x), c_.head_dropout, is_training && c_.head_dropout > 0);
  }

  VitConfig c_;
  nn::Conv2d patches_;
  Parameter class_token_, positions_;
  std::deque<VitBlock> blocks_;
  nn::LayerNorm norm_;
};

}  // namespace

std::unique_ptr<ImageNetwork> make_vit(const Json &config, Model &owner) {
  return std::make_unique<Vit>(config, owner);
}

}  // namespace primitiv::models
