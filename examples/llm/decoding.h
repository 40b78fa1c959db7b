// Choosing each new token by the rules of a model's generation_config.json, as transformers' `generate` does.
#pragma once

#include <set>

#include "language_model.h"

class Decoding {
 public:
  // Throws, naming it, on a setting that would change the text and is not implemented. The command line takes the
  // place of do_sample, temperature, max_length and max_new_tokens.
  Decoding(const Json &config, float temperature, std::size_t prompt_length)
      : prompt_length_(prompt_length),
        repetition_penalty_(setting(config, "repetition_penalty", 1.f)),
        ngram_size_(count_setting(config, "no_repeat_ngram_size")),
        endings_(ids_setting(config, "eos_token_id")),
        suppressed_(ids_setting(config, "suppress_tokens")),
        suppressed_at_first_(ids_setting(config, "begin_suppress_tokens")),
        bad_words_(setting(config, "bad_words_ids", std::vector<Ids>())) {
    refuse_other_methods(config);
    if (!(repetition_penalty_ > 0 && std::isfinite(repetition_penalty_)))
      throw std::runtime_error("repetition_penalty must be positive, got " + config.at("repetition_penalty").dump());
    // transformers never bans an end token by itself.
    std::erase_if(bad_words_,
                  [&](const Ids &word) { return word.empty() || (word.size() == 1 && ends_text(word[0])); });
    least_length_ = setting(config, "min_new_tokens", Json()).is_null()
                        ? count_setting(config, "min_length")
                        : prompt_length + count_setting(config, "min_new_tokens");
    sampling_.temperature = temperature;
    if (temperature == 0) return;
    sampling_.top_k = count_setting(config, "top_k");
    sampling_.top_p = setting(config, "top_p", 1.f);
    require_settings(config,
                     {{"min_p", 0}, {"typical_p", 1}, {"epsilon_cutoff", 0}, {"eta_cutoff", 0}, {"top_h", nullptr}});
  }

  // The token that follows `text`, which starts with the prompt. `scores` are the model's, {vocabulary}.
  std::uint32_t choose(Tensor scores, const Ids &text) const {
    const Ids banned = banned_after(text);
    if (repetition_penalty_ != 1 || !banned.empty()) {
      std::vector<float> values = scores.to_vector();
      for (const std::uint32_t id : std::set(text.begin(), text.end())) {
        float &value = values.at(id);
        value = value < 0 ? value * repetition_penalty_ : value / repetition_penalty_;
      }
      for (const std::uint32_t id : banned) {
        if (id < values.size()) values[id] = -INFINITY;
      }
      scores = F::input<Tensor>(scores.shape(), values);
    }
    return F::random::categorical(scores, 0, sampling_).to_ids()[0];
  }

  bool ends_text(std::uint32_t id) const { return std::ranges::count(endings_, id) > 0; }

 private:
  static void refuse_other_methods(const Json &config) {
    for (const char *key :
         {"num_beams", "num_beam_groups", "num_return_sequences", "guidance_scale", "encoder_repetition_penalty"})
      require_setting(config, key, 1);
    for (const char *key : {"penalty_alpha", "encoder_no_repeat_ngram_size"}) require_setting(config, key, 0);
    for (const char *key : {"token_healing", "remove_invalid_values"}) require_setting(config, key, false);
    for (const char *key :
         {"constraints", "force_words_ids", "dola_layers", "sequence_bias", "forced_bos_token_id",
          "forced_eos_token_id", "exponential_decay_length_penalty", "watermarking_config", "stop_strings", "max_time"})
      require_setting(config, key, nullptr);
    if (setting(config, "cache_implementation", Json()) == "quantized")
      require_setting(config, "cache_implementation", "dynamic");
  }

  static unsigned count_setting(const Json &config, const char *key) {
    return checked_size(key, setting<Json>(config, key, 0), 0, 1 << 30);
  }

  // One id or a list of them.
  static Ids ids_setting(const Json &config, const char *key) {
    return setting(config, key, Json()).is_number() ? Ids{setting(config, key, 0U)} : setting(config, key, Ids());
  }

  Ids banned_after(const Ids &text) const {
    Ids banned = suppressed_;
    if (text.size() == prompt_length_)
      banned.insert(banned.end(), suppressed_at_first_.begin(), suppressed_at_first_.end());
    if (text.size() < least_length_) banned.insert(banned.end(), endings_.begin(), endings_.end());
    // Bans the last token of a sequence if the text ends with the others.
    const auto ban_completion = [&](Ids::const_iterator first, std::size_t length) {
      const auto last = first + (length - 1);
      if (length - 1 <= text.size() && std::equal(first, last, text.end() - (length - 1))) banned.push_back(*last);
    };
    for (const Ids &word : bad_words_) ban_completion(word.begin(), word.size());
    for (std::size_t i = 0; ngram_size_ > 0 && i + ngram_size_ <= text.size(); ++i)
      ban_completion(text.begin() + i, ngram_size_);
    return banned;
  }

  std::size_t prompt_length_, least_length_ = 0;
  float repetition_penalty_;
  unsigned ngram_size_;
  Ids endings_, suppressed_, suppressed_at_first_;
  std::vector<Ids> bad_words_;
  F::random::SamplingOptions sampling_;
};

// Older models have no generation_config.json, and keep these settings in config.json.
inline Decoding read_decoding(const Path &folder, float temperature, std::size_t prompt_length) {
  const Path own = folder / "generation_config.json";
  return read_json(exists(own) ? own : folder / "config.json",
                   [&](const Json &config) { return Decoding(config, temperature, prompt_length); });
}
