#include "families/llamacpp/tekken.h"

#include <algorithm>
#include <cstdint>
#include <map>

#include "core/fail.h"
#include "core/text/base64.h"
#include "core/text/text.h"
#include "core/text/unicode.h"
#include "families/llamacpp/vocabulary.h"

namespace weightcast::llamacpp {
namespace {

std::string bytes_of_token(std::string_view token) {
  static const auto byte_of = [] {
    std::map<std::string, char, std::less<>> all;
    for (int byte = 0; byte < 256; ++byte) {
      all[symbol_of(static_cast<unsigned char>(byte))] = static_cast<char>(byte);
    }
    return all;
  }();
  std::string bytes;
  while (!token.empty()) {
    const auto found = byte_of.find(token.substr(0, first_code_point(token).length));
    if (found == byte_of.end()) fail<FormatError>("the tokenizer is not Mistral's byte-level one");
    bytes += found->second;
    token.remove_prefix(found->first.size());
  }
  return bytes;
}

}  // namespace

std::string tekken_from_tokenizer(std::string_view tokenizer) try {
  const Json parsed = parse_python_json(tokenizer);
  std::map<std::uint64_t, std::string> by_id;
  for (const auto& [token, id] : parsed.at("model").at("vocab").items()) by_id[id] = token;
  Json special = Json::array();
  for (const Json& token : parsed.at("added_tokens")) {
    special.push_back(
        {{"rank", token.at("id")}, {"token_str", token.at("content")}, {"is_control", true}});
    by_id.erase(token.at("id").get<std::uint64_t>());
  }
  Json vocab = Json::array();
  for (const auto& [id, token] : by_id) {
    if (id != special.size() + vocab.size()) {
      fail<FormatError>("the tokenizer is not Mistral's, which has all its special tokens first");
    }
    vocab.push_back({{"rank", vocab.size()}, {"token_bytes", to_base64(bytes_of_token(token))}});
  }
  const Json config{{"pattern", std::ranges::find(splitters, "tekken", &Splitter::name)->pattern},
                    {"num_vocab_tokens", vocab.size()},
                    {"default_vocab_size", special.size() + vocab.size()},
                    {"default_num_special_tokens", special.size()}};
  return dump_json({{"config", config}, {"vocab", vocab}, {"special_tokens", special}});
} catch (const Json::exception& error) {
  fail<FormatError>("tokenizer.json is malformed: {}", printable(error.what()));
}

Json tokenizer_from_tekken(std::string_view tekken) {
  const Json parsed = parse_python_json(tekken);
  const std::uint64_t first = parsed.at("config").at("default_num_special_tokens");
  const std::uint64_t end = parsed.at("config").at("default_vocab_size");
  Json vocab = Json::object();
  for (const Json& token : parsed.at("vocab")) {
    const std::uint64_t id = first + token.at("rank").get<std::uint64_t>();
    std::string spelled;
    for (const char byte : from_base64(token.at("token_bytes").get<std::string>())) {
      spelled += symbol_of(static_cast<unsigned char>(byte));
    }
    if (id < end) vocab[spelled] = id;
  }
  Json added = Json::array();
  for (const Json& token : parsed.at("special_tokens")) {
    added.push_back(
        {{"id", token.at("rank")}, {"content", token.at("token_str")}, {"special", true}});
  }
  return {{"model", {{"vocab", vocab}, {"merges", Json::array()}}},
          {"pre_tokenizer", {{"type", "ByteLevel"}, {"use_regex", false}}},
          {"added_tokens", added}};
}

}  // namespace weightcast::llamacpp
