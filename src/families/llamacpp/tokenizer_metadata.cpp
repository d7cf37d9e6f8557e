// Builds the "tokenizer." keys of a GGUF from tokenizer.json or a SentencePiece model.

#include <algorithm>

#include "core/byte_order.h"
#include "core/fail.h"
#include "core/text/base64.h"
#include "core/text/text.h"
#include "families/llamacpp/tekken.h"
#include "families/llamacpp/vocabulary.h"
#include "formats/protobuf.h"

namespace weightcast::llamacpp {
namespace {

// Ten times the largest vocabulary.
constexpr std::uint64_t most_tokens = std::uint64_t{1} << 22;

/// The steps of a normalizer, pre-tokenizer or post-processor, whether or not it is a sequence.
std::vector<Json> steps_of(const Json& stage) {
  for (const char* list : {"normalizers", "pretokenizers", "processors"}) {
    if (stage.contains(list)) return stage[list];
  }
  return stage.is_null() ? std::vector<Json>() : std::vector<Json>(1, stage);
}

Json step_in(const Json& stage, std::string_view type) {
  for (const Json& step : steps_of(stage)) {
    if (field_of(step, "type") == std::string(type)) return step;
  }
  return {};
}

const Splitter* splitter_for(const Json& stage) {
  const Json bytes = step_in(stage, "ByteLevel");
  const Json split = step_in(stage, "Split");
  const bool isolates_digits = field_of(step_in(stage, "Digits"), "individual_digits") == true;
  const std::size_t expected = split.is_null() && !isolates_digits ? 1 : 2;
  if (steps_of(stage).size() != expected || bytes.value("add_prefix_space", false) ||
      bytes.value("use_regex", true) != split.is_null()) {
    return nullptr;
  }
  const std::string pattern = split.is_null() ? "" : split.at("pattern").value("Regex", "?");
  const auto* found = std::ranges::find_if(splitters, [&](const Splitter& each) {
    return each.pattern == pattern && each.isolates_digits == isolates_digits;
  });
  return found == splitters.end() ? nullptr : found;
}

class Vocabulary {
 public:
  explicit Vocabulary(std::uint64_t rows) : scores_(rows, -10000), types_(rows, unused) {
    // Not the usual "[PAD7]", which transformers would take for one of T5's sentinels.
    for (std::uint64_t id = 0; id < rows; ++id) tokens_.push_back(fmt::format("[UNUSED{}]", id));
  }

  void read_sentencepiece(std::string_view bytes) {
    const protobuf::Message model(bytes);
    std::uint64_t id = 0;
    for (const protobuf::Message& piece : model.messages(1)) {
      const float score = piece.bytes(2).size() == 4 ? load<float>(piece.bytes(2).data()) : 0;
      put(id++, std::string(piece.bytes(1)), score,
          static_cast<TokenType>(std::clamp<std::uint64_t>(piece.integer(3), normal, byte)));
    }
    constexpr std::uint64_t bpe = 2;
    set_kind(model.message(2).integer(3) == bpe ? "llama" : "t5");
    const protobuf::Message normalizer = model.message(3);
    const auto is_on = [&](std::uint32_t field) {
      return normalizer.integers(field).empty() || normalizer.integer(field) != 0;
    };
    set_normalizer(normalizer.bytes(2), is_on(3), is_on(4));
  }

  void read_tokenizer(const Json& tokenizer) {
    const Json& model = tokenizer.at("model");
    const Json& splitting = field_of(tokenizer, "pre_tokenizer");
    const Json& normalizer = field_of(tokenizer, "normalizer");
    if (model.at("vocab").is_array()) {
      read_unigram(model);
    } else if (model.contains("merges")) {
      read_bpe(model, splitting);
    } else {
      fail<UnsupportedError>("the tokenizer is neither BPE nor Unigram");
    }
    if (kind_ == "gpt2") return;
    const Json spaces = step_in(splitting, "Metaspace");
    const bool has_prefix = spaces.is_null() ? !step_in(normalizer, "Prepend").is_null()
                                             : field_of(spaces, "prepend_scheme") != "never" &&
                                                   field_of(spaces, "add_prefix_space") != false;
    const Json map = field_of(step_in(normalizer, "Precompiled"), "precompiled_charsmap");
    set_normalizer(map.is_string() ? from_base64(map.get<std::string>()) : "", has_prefix,
                   kind_ == "t5");
  }

  void add_token(std::uint64_t id, const Json& token) {
    const bool is_new = id >= types_.size() || types_[id] == unused;
    if (!is_new && types_[id] == unknown) return;
    put(id, token.at("content"), is_new ? 0 : scores_[id],
        token.value("special", false) ? control : user_defined);
  }

  void read_settings(const Json& settings, const Json& tokenizer, const Json& config) {
    for (const auto& [gguf, transformers] : special_tokens) {
      const Json& token = field_of(settings, fmt::format("{}_token", transformers));
      const Json& text = token.is_object() ? field_of(token, "content") : token;
      const Json& stated = field_of(config, fmt::format("{}_token_id", transformers));
      const auto found =
          text.is_string() ? std::ranges::find(tokens_, text.get<std::string>()) : tokens_.end();
      const Json id = found != tokens_.end()                 ? Json(found - tokens_.begin())
                      : stated.is_array() && !stated.empty() ? stated.front()
                                                             : stated;
      if (id.is_number_integer() && id >= 0 && id < tokens_.size()) {
        set(fmt::format("{}_token_id", gguf), id.get<std::uint32_t>());
      }
    }
    const Json frame =
        field_of(step_in(field_of(tokenizer, "post_processor"), "TemplateProcessing"), "single");
    const auto adds = [&](const char* key, bool at_start, bool usual) {
      if (tokenizer.is_null()) {
        return field_of(settings, key).is_boolean() ? settings[key].get<bool>() : usual;
      }
      return !frame.empty() && (at_start ? frame.front() : frame.back()).contains("SpecialToken");
    };
    set("add_bos_token", adds("add_bos_token", true, kind_ == "llama"));
    set("add_eos_token", adds("add_eos_token", false, kind_ == "t5"));
  }

  Metadata finish() && {
    set("tokens", std::move(tokens_));
    set("token_type", std::move(types_));
    if (kind_ != "gpt2") set("scores", std::move(scores_));
    return std::move(metadata_);
  }

 private:
  void set(std::string_view name, Value value) {
    metadata_[tokenizer_key(name)] = std::move(value);
  }

  void set_kind(const std::string& kind) {
    kind_ = kind;
    set("model", kind);
    if (kind != "gpt2") set("pre", "default");
  }

  void set_normalizer(std::string_view map, bool adds_prefix, bool squeezes_spaces) {
    set("add_space_prefix", adds_prefix);
    if (kind_ != "t5") return;
    set("remove_extra_whitespaces", squeezes_spaces);
    if (!map.empty()) {
      set("precompiled_charsmap", std::vector<std::uint8_t>(map.begin(), map.end()));
    }
  }

  void put(std::uint64_t id, std::string token, float score, TokenType type) {
    if (id >= tokens_.size()) {
      fail<FormatError>("the tokenizer has a token number {}, but the embedding only {}", id,
                        counted(tokens_.size(), "row"));
    }
    tokens_[id] = std::move(token);
    scores_[id] = score;
    types_[id] = type;
  }

  static TokenType type_of(const std::string& token, const Json& model) {
    const bool is_byte = token.size() == 6 && token.starts_with("<0x") && token.ends_with('>');
    return is_byte && model.value("byte_fallback", false) ? byte : normal;
  }

  void read_unigram(const Json& model) {
    set_kind("t5");
    std::uint64_t id = 0;
    for (const Json& piece : model["vocab"]) {
      put(id, piece.at(0), piece.at(1),
          field_of(model, "unk_id") == id ? unknown : type_of(piece.at(0), model));
      ++id;
    }
  }

  void read_bpe(const Json& model, const Json& splitting) {
    set_kind(step_in(splitting, "ByteLevel").is_null() ? "llama" : "gpt2");
    const Json& ids = model["vocab"];
    for (const auto& [token, id] : ids.items()) {
      put(id, token, -1e9, field_of(model, "unk_token") == token ? unknown : type_of(token, model));
    }
    std::vector<std::string> merges;
    for (const Json& merge : model["merges"]) {
      merges.push_back(merge.is_string()
                           ? merge.get<std::string>()
                           : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>());
    }
    if (kind_ == "gpt2") {
      if (const Splitter* splitter = splitter_for(splitting)) {
        set("pre", std::string(splitter->name));
      }
      if (!merges.empty()) set("merges", std::move(merges));
      return;
    }
    // SentencePiece merges the pair whose union scores highest, so ranks serve as scores.
    for (std::size_t rank = merges.size(); rank-- > 0;) {
      std::erase(merges[rank], ' ');
      if (ids.contains(merges[rank])) scores_[ids[merges[rank]]] = -static_cast<float>(rank);
    }
  }

  std::string kind_;
  std::vector<std::string> tokens_;
  std::vector<float> scores_;
  std::vector<std::int32_t> types_;
  Metadata metadata_;
};

/// The text of the first of these files that exists, or else of the tensor.
std::optional<std::string> tokenizer_text(const SideFiles& files,
                                          std::initializer_list<const char*> names,
                                          const Tensor* tensor) {
  for (const char* name : names) {
    if (auto text = files.text(name)) return text;
  }
  return tensor != nullptr ? std::optional(text_in(*tensor)) : std::nullopt;
}

Metadata read(const SideFiles& files, const Model& model, std::uint64_t rows, const Json& config) {
  const auto sentencepiece =
      tokenizer_text(files, {"spiece.model", "tokenizer.model"}, model.find("spiece_model"));
  Json tokenizer = files.json("tokenizer.json");
  if (tokenizer.is_null()) {
    const auto tekken = tokenizer_text(files, {"tekken.json"}, model.find("tekken_model"));
    if (tekken) tokenizer = tokenizer_from_tekken(*tekken);
  }
  if (tokenizer.is_null() && !sentencepiece) return {};
  Json settings = files.json("special_tokens_map.json");
  const Json own_settings = files.json("tokenizer_config.json");
  if (own_settings.is_object()) settings.update(own_settings);

  Vocabulary vocabulary(rows);
  // SentencePiece's own file has the scores and types that tokenizer.json only implies.
  if (sentencepiece && step_in(field_of(tokenizer, "pre_tokenizer"), "ByteLevel").is_null()) {
    vocabulary.read_sentencepiece(*sentencepiece);
  } else {
    vocabulary.read_tokenizer(tokenizer);
  }
  const Json older_additions = files.json("added_tokens.json");
  for (const auto& [token, id] : older_additions.items()) {
    vocabulary.add_token(id, {{"content", token}});
  }
  for (const auto& [id, token] : field_of(settings, "added_tokens_decoder").items()) {
    vocabulary.add_token(Json::parse(id), token);
  }
  for (const Json& token : field_of(tokenizer, "added_tokens")) {
    vocabulary.add_token(token.at("id"), token);
  }
  vocabulary.read_settings(settings, tokenizer, config);

  Metadata metadata = std::move(vocabulary).finish();
  const Json& inline_template = field_of(settings, "chat_template");
  if (inline_template.is_string()) metadata[chat_template_key] = inline_template.get<std::string>();
  for (const Json& named : inline_template.is_array() ? inline_template : Json::array()) {
    const auto name = named.at("name").get<std::string>();
    const std::string key =
        name == "default" ? chat_template_key : fmt::format("{}.{}", chat_template_key, name);
    metadata[key] = named.at("template").get<std::string>();
  }
  if (const auto text = files.text("chat_template.jinja")) metadata[chat_template_key] = *text;
  return metadata;
}

}  // namespace

Metadata tokenizer_metadata(const SideFiles& files, const Model& model, std::uint64_t rows,
                            const Json& config) {
  if (rows > most_tokens) fail<FormatError>("impossible size: {}", counted(rows, "token"));
  try {
    return read(files, model, rows, config);
  } catch (const Json::exception& error) {
    fail<FormatError>("the tokenizer's files are malformed: {}", printable(error.what()));
  }
}

}  // namespace weightcast::llamacpp
