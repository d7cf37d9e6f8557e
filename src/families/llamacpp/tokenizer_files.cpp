// Builds tokenizer.json and tokenizer_config.json from the "tokenizer." keys of a GGUF.

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/fail.h"
#include "core/text/base64.h"
#include "core/text/text.h"
#include "families/llamacpp/vocabulary.h"
#include "families/side_files.h"

namespace weightcast::llamacpp {
namespace {

constexpr const char* space_mark = "\u2581";

// Finding a piece's merges takes time quadratic in its length.
constexpr std::size_t longest_piece = 512;

class Writer {
 public:
  explicit Writer(const Metadata& metadata)
      : metadata_(metadata),
        kind_(text_at(metadata, tokenizer_key("model"))),
        tokens_(list<std::string>("tokens")),
        scores_(list<float>("scores")),
        types_(list<std::int32_t>("token_type")) {
    types_.resize(tokens_.size(), normal);
    while (!types_.empty() && types_.back() == unused) types_.pop_back();
    tokens_.resize(types_.size());
    scores_.resize(types_.size());
  }

  Json tokenizer() const {
    Json result = kind_ == "gpt2" ? byte_level() : kind_ == "t5" ? unigram() : sentencepiece_bpe();
    result["version"] = "1.0";
    result["post_processor"] = frame();
    result["added_tokens"] = Json::array();
    for (std::size_t id = 0; id < tokens_.size(); ++id) {
      if (types_[id] != control && types_[id] != user_defined && types_[id] != unknown) continue;
      result["added_tokens"].push_back({{"id", id},
                                        {"content", tokens_[id]},
                                        {"special", types_[id] != user_defined},
                                        {"single_word", false},
                                        {"lstrip", false},
                                        {"rstrip", false},
                                        {"normalized", false}});
    }
    return result;
  }

  Json settings() const {
    Json result{{"tokenizer_class", "PreTrainedTokenizerFast"},
                {"model_input_names", Json::array({"input_ids", "attention_mask"})}};
    for (const auto& [gguf, transformers] : special_tokens) {
      if (const auto id = special_id(gguf)) {
        result[fmt::format("{}_token", transformers)] = tokens_[*id];
      }
    }
    if (metadata_.contains(chat_template_key)) {
      result["chat_template"] = text_at(metadata_, chat_template_key);
    }
    return result;
  }

 private:
  template <typename T>
  std::vector<T> list(std::string_view name) const {
    const auto found = metadata_.find(tokenizer_key(name));
    const auto* items =
        found == metadata_.end() ? nullptr : std::get_if<std::vector<T>>(&found->second);
    return items == nullptr ? std::vector<T>() : *items;
  }

  bool is_on(std::string_view name, bool usual) const {
    const std::string text = text_at(metadata_, tokenizer_key(name));
    return text.empty() ? usual : text == "true";
  }

  std::optional<std::size_t> special_id(std::string_view name) const {
    const std::string text = text_at(metadata_, tokenizer_key(fmt::format("{}_token_id", name)));
    const Json id = json_or_null(text);
    return id.is_number_unsigned() && id < tokens_.size() ? std::optional(id.get<std::size_t>())
                                                          : std::nullopt;
  }

  std::size_t unknown_id() const {
    const auto found = std::ranges::find(types_, unknown);
    return found == types_.end() ? 0 : static_cast<std::size_t>(found - types_.begin());
  }

  Json bpe(Json merges) const {
    Json ids = Json::object();
    for (std::size_t id = 0; id < tokens_.size(); ++id) ids.emplace(tokens_[id], id);
    return {{"type", "BPE"}, {"vocab", std::move(ids)}, {"merges", std::move(merges)}};
  }

  Json byte_level() const {
    const std::string name = text_at(metadata_, tokenizer_key("pre"));
    const auto* splitter = std::ranges::find(splitters, name, &Splitter::name);
    if (splitter == splitters.end()) {
      fail<UnsupportedError>("its way to split text, {}, is not known", quote(name));
    }
    const Json bytes{{"type", "ByteLevel"},
                     {"add_prefix_space", false},
                     {"trim_offsets", false},
                     {"use_regex", splitter->pattern.empty()}};
    Json steps = Json::array();
    if (splitter->isolates_digits) {
      steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
    }
    if (!splitter->pattern.empty()) {
      steps.push_back({{"type", "Split"},
                       {"pattern", {{"Regex", splitter->pattern}}},
                       {"behavior", "Isolated"},
                       {"invert", false}});
    }
    steps.push_back(bytes);
    Json model = bpe(list<std::string>("merges"));
    model["ignore_merges"] = splitter->ignores_merges;
    return {{"model", std::move(model)},
            {"normalizer", splitter->composes ? Json{{"type", "NFC"}} : Json()},
            {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", steps}}},
            {"decoder", bytes}};
  }

  Json with_spaces_marked(Json model, const char* scheme) const {
    const Json marks{{"type", "Metaspace"},
                     {"replacement", space_mark},
                     {"split", kind_ == "t5"},
                     {"prepend_scheme", is_on("add_space_prefix", true) ? scheme : "never"}};
    model["byte_fallback"] = std::ranges::count(types_, byte) > 0;
    const Json decoders = Json::array({Json{{"type", "ByteFallback"}}, marks});
    return {{"model", std::move(model)},
            {"pre_tokenizer", marks},
            {"decoder", {{"type", "Sequence"}, {"decoders", decoders}}}};
  }

  Json unigram() const {
    Json pieces = Json::array();
    for (std::size_t id = 0; id < tokens_.size(); ++id) {
      pieces.push_back(Json::array({tokens_[id], scores_[id]}));
    }
    Json result = with_spaces_marked(
        {{"type", "Unigram"}, {"unk_id", unknown_id()}, {"vocab", std::move(pieces)}}, "always");
    Json steps = Json::array();
    if (const auto map = list<std::uint8_t>("precompiled_charsmap"); !map.empty()) {
      steps.push_back({{"type", "Precompiled"},
                       {"precompiled_charsmap", to_base64(std::string(map.begin(), map.end()))}});
    }
    if (is_on("remove_extra_whitespaces", false)) {
      steps.push_back({{"type", "Strip"}, {"strip_left", true}, {"strip_right", true}});
      steps.push_back({{"type", "Replace"}, {"pattern", {{"Regex", " {2,}"}}}, {"content", " "}});
    }
    result["normalizer"] = {{"type", "Sequence"}, {"normalizers", steps}};
    return result;
  }

  /// Any two pieces that make a third are a merge, and the third's score ranks it.
  Json sentencepiece_bpe() const {
    if (kind_ != "llama" || tokens_.empty()) {
      fail<UnsupportedError>("its kind, {}, is not known", quote(kind_));
    }
    const std::unordered_set<std::string_view> known(tokens_.begin(), tokens_.end());
    std::vector<std::size_t> order(tokens_.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order,
                  [&](std::size_t id) { return types_[id] != normal || std::isnan(scores_[id]); });
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t id) { return scores_[id]; });
    Json merges = Json::array();
    for (const std::size_t id : order) {
      const std::string_view token = tokens_[id];
      if (token.size() > longest_piece) {
        fail<UnsupportedError>("one of its pieces has {}", counted(token.size(), "byte"));
      }
      for (std::size_t cut = 1; cut < token.size(); ++cut) {
        if (known.contains(token.substr(0, cut)) && known.contains(token.substr(cut))) {
          merges.push_back(Json::array({token.substr(0, cut), token.substr(cut)}));
        }
      }
    }
    Json model = bpe(std::move(merges));
    model.update({{"unk_token", tokens_[unknown_id()]}, {"fuse_unk", true}});
    return with_spaces_marked(std::move(model), "first");
  }

  /// The tokens that go around each text.
  Json frame() const {
    Json specials = Json::object();
    const auto around = [&](const char* sequence) {
      Json pieces = Json::array();
      const auto add = [&](const char* name, bool usual) {
        const std::optional<std::size_t> id = special_id(name);
        if (!id || !is_on(fmt::format("add_{}_token", name), usual)) return;
        const std::string& token = tokens_[*id];
        pieces.push_back({{"SpecialToken", {{"id", token}, {"type_id", 0}}}});
        specials[token] = {
            {"id", token}, {"ids", Json::array({*id})}, {"tokens", Json::array({token})}};
      };
      add("bos", kind_ == "llama" || text_at(metadata_, tokenizer_key("pre")) == "llama-bpe");
      pieces.push_back({{"Sequence", {{"id", sequence}, {"type_id", 0}}}});
      add("eos", kind_ == "t5");
      return pieces;
    };
    const Json single = around("A");
    Json pair = around("B");
    pair.insert(pair.begin(), single.begin(), single.end());
    return {{"type", "TemplateProcessing"},
            {"single", single},
            {"pair", pair},
            {"special_tokens", specials}};
  }

  const Metadata& metadata_;
  std::string kind_;
  std::vector<std::string> tokens_;
  std::vector<float> scores_;
  std::vector<std::int32_t> types_;
};

}  // namespace

std::vector<SideFile> tokenizer_files(const Metadata& metadata) {
  const Writer writer(metadata);
  return {json_file("tokenizer.json", writer.tokenizer()),
          json_file("tokenizer_config.json", writer.settings())};
}

}  // namespace weightcast::llamacpp
