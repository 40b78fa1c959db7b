// Answers each line of standard input, a call of the text library in JSON, with a line that holds its result or error.
#include <primitiv/text.h>

#include <chrono>
#include <future>
#include <iostream>
#include <nlohmann/json.hpp>

namespace {

using namespace primitiv::text;
using Json = nlohmann::json;
using Texts = std::vector<std::string>;

std::optional<Tokenizer> tokenizer;

/// JSON holds only UTF-8, so other bytes come as a list of numbers.
std::string text_of(const Json &text) {
  if (text.is_string()) return text;
  const std::vector<char> bytes = text;
  return {bytes.begin(), bytes.end()};
}

Side side(const Json &call, const char *key) { return call.value(key, "right") == "left" ? Side::LEFT : Side::RIGHT; }

template <typename Type>
Json or_null(const std::optional<Type> &value) {
  return value ? Json(*value) : Json();
}

std::vector<Message> messages_of(const Json &call) {
  std::vector<Message> messages;
  for (const Json &message : call.at("messages")) messages.push_back({message[0], text_of(message[1]), message[2]});
  return messages;
}

ChatOptions chat_options(const Json &call) { return {call.value("prompt", false), call.value("variables", "")}; }

Json load(const Json &call) {
  tokenizer.emplace(call.at("path").get<std::string>());
  return {{"size", tokenizer->size()},
          {"bos", or_null(tokenizer->bos_id())},
          {"eos", or_null(tokenizer->eos_id())},
          {"pad", or_null(tokenizer->pad_id())},
          {"max_length", or_null(tokenizer->model_max_length())},
          {"has_template", tokenizer->has_chat_template()}};
}

Json encode(const Json &call) {
  const EncodeOptions options = {call.value("special", true), call.value("max_length", 0U), side(call, "truncation")};
  if (!call.contains("second")) return tokenizer->encode(text_of(call.at("text")), options);
  const Encoding pair = tokenizer->encode_pair(text_of(call.at("text")), text_of(call.at("second")), options);
  return {{"ids", pair.ids}, {"type_ids", pair.type_ids}};
}

Json encode_batch(const Json &call) {
  const BatchOptions options = {call.value("special", true), call.value("max_length", 0U), side(call, "truncation"),
                                side(call, "padding"),       call.value("min_length", 0U), call.value("multiple", 1U)};
  Texts texts;
  for (const Json &text : call.at("texts")) texts.push_back(text_of(text));
  const Batch batch = call.contains("seconds") ? tokenizer->encode_pairs(texts, call.at("seconds"), options)
                                               : tokenizer->encode_batch(texts, options);
  return {{"length", batch.length},
          {"ids", batch.ids},
          {"type_ids", batch.type_ids},
          {"mask", batch.mask},
          {"lengths", batch.lengths}};
}

Json stream(const Json &call) {
  DecodeStream stream(*tokenizer, call.value("prompt", Ids()), call.value("skip", true));
  Texts pieces;
  for (const Json &id : call.at("ids")) pieces.push_back(stream.push(id));
  pieces.push_back(stream.finish());
  return pieces;
}

Json encode_in_threads(const Json &call) {
  const std::string text = call.at("text");
  std::vector<std::future<Ids>> results(4);
  for (auto &result : results) result = std::async(std::launch::async, [&] { return tokenizer->encode(text); });
  Json all;
  for (auto &result : results) all.push_back(result.get());
  return all;
}

/// The seconds of encoding all texts, and of decoding them again.
Json measure(const Json &call) {
  using Clock = std::chrono::steady_clock;
  const Texts texts = call.at("texts");
  std::vector<Ids> rows;
  rows.reserve(texts.size());
  const auto start = Clock::now();
  for (const std::string &text : texts) rows.push_back(tokenizer->encode(text));
  const auto middle = Clock::now();
  for (const Ids &ids : rows) tokenizer->decode(ids);
  return {std::chrono::duration<double>(middle - start).count(),
          std::chrono::duration<double>(Clock::now() - middle).count()};
}

Json answer(const Json &call) {
  const std::string name = call.at("call");
  if (name == "load") return load(call);
  if (name == "encode") return encode(call);
  if (name == "encode_batch") return encode_batch(call);
  if (name == "encode_in_threads") return encode_in_threads(call);
  if (name == "decode") return tokenizer->decode(call.at("ids"), call.value("skip", true));
  if (name == "stream") return stream(call);
  if (name == "measure") return measure(call);
  if (name == "id_of") return or_null(tokenizer->id_of(text_of(call.at("token"))));
  if (name == "token_of") return or_null(tokenizer->token_of(call.at("id")));
  if (name == "render") {
    const ChatTemplate chosen =
        call.contains("source") ? ChatTemplate(text_of(call.at("source"))) : tokenizer->chat_template();
    return chosen.render(messages_of(call), chat_options(call));
  }
  if (name == "encode_chat") {
    const ChatEncoding chat = tokenizer->encode_chat(messages_of(call), chat_options(call));
    return {{"ids", chat.ids}, {"is_answer", chat.is_answer}};
  }
  tokenizer->save(call.at("folder"));
  return nullptr;
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << Json{{"result", answer(Json::parse(line))}} << std::endl;
    } catch (const primitiv::Error &error) {
      std::cout << Json{{"error", error.what()}} << std::endl;
    }
  }
}
