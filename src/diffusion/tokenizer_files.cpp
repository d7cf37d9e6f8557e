// Reads a `Tokenizer` from the files that transformers saves: vocabulary, merges and special
// tokens.

#include <sstream>

#include "core/text/text.h"
#include "diffusion/tokenizer.h"
#include "diffusion/words.h"

namespace weightcast::diffusion {

Tokenizer::Tokenizer(const Model& pipeline, const std::string& folder) try {
  const Config whole(pipeline, folder + "/tokenizer.json");
  if (whole.exists()) {
    const Json& model = whole["model"];
    if (field_of(model, "end_of_word_suffix") != "</w>") {
      fail<UnsupportedError>("{}: it is not a CLIP tokenizer", whole.label());
    }
    read_vocabulary(model.at("vocab"));
    for (const Json& merge : model.at("merges")) {
      merge.is_string() ? add_merge(merge.get<std::string>()) : add_merge(merge.at(0), merge.at(1));
    }
    for (const Json& token : whole["added_tokens"]) read_added(token, token.at("id"));
  } else {
    const Config vocabulary(pipeline, folder + "/vocab.json");
    const std::optional<std::string> merges = side_text(pipeline, folder + "/merges.txt");
    if (!vocabulary.exists() || !merges) {
      fail<FormatError>("{} has neither tokenizer.json nor vocab.json with merges.txt",
                        side_label(pipeline, folder));
    }
    read_vocabulary(vocabulary.values);
    located(side_label(pipeline, folder + "/merges.txt"), [&] { read_merges(*merges); });
  }
  read_settings(pipeline, folder);
} catch (const Json::exception& error) {
  fail<FormatError>("{}: the tokenizer is damaged ({})", side_label(pipeline, folder),
                    error.what());
}

void Tokenizer::read_vocabulary(const Json& vocabulary) {
  vocabulary_.reserve(vocabulary.size());
  for (const auto& [token, id] : vocabulary.items()) vocabulary_[token] = id;
}

void Tokenizer::read_merges(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty() && !line.starts_with("#version")) add_merge(line);
  }
}

void Tokenizer::add_merge(std::string_view pair) {
  const std::size_t blank = pair.find(' ');
  if (blank == std::string_view::npos) fail<FormatError>("{} is not a pair of tokens", quote(pair));
  add_merge(std::string(pair.substr(0, blank)), std::string(pair.substr(blank + 1)));
}

void Tokenizer::add_merge(const std::string& left, const std::string& right) {
  const auto id_of = [&](const std::string& token) {
    const auto found = vocabulary_.find(token);
    if (found != vocabulary_.end()) return found->second;
    fail<FormatError>("a merge needs {}, which is not in the vocabulary", quote(token));
  };
  merges_.insert({{id_of(left), id_of(right)}, {merges_.size(), id_of(left + right)}});
}

void Tokenizer::read_added(const Json& token, std::int64_t id) {
  const std::string content = token.at("content");
  if (field_of(token, "single_word") == true) {
    fail<UnsupportedError>("the token {} has single_word, which is not supported", quote(content));
  }
  if (content.empty()) return;
  vocabulary_[content] = id;
  added_as_typed_.erase(content);
  if (field_of(token, "normalized") == true) {
    added_normalized_[normalized(content)] = {id};
  } else {
    added_as_typed_[content] = {id};
  }
}

/// A special token is an added one too. So where the padding is "!", as in SD 2, no "!" in a prompt
/// ends a word.
std::int64_t Tokenizer::special_id(const Json& token, const std::string& fallback) {
  Json described = token;
  if (!token.is_object()) described = {{"content", token.is_null() ? Json(fallback) : token}};
  const std::string content = described.at("content");
  const auto found = vocabulary_.find(content);
  if (found == vocabulary_.end()) {
    fail<FormatError>("the special token {} is not in the vocabulary", quote(content));
  }
  const std::int64_t id = found->second;
  if (!added_as_typed_.contains(content) && !added_normalized_.contains(normalized(content))) {
    read_added(described, id);
  }
  return id;
}

void Tokenizer::read_settings(const Model& pipeline, const std::string& folder) {
  Config settings(pipeline, folder + "/tokenizer_config.json");
  const Json added = settings["added_tokens_decoder"];
  for (const auto& [id, token] : added.items()) read_added(token, Json::parse(id));
  // Two older files, which transformers reads only where that list is missing.
  if (added.is_null()) {
    settings.values.update(Config(pipeline, folder + "/special_tokens_map.json").values);
    const Config older(pipeline, folder + "/added_tokens.json");
    for (const auto& [token, id] : older.values.items()) {
      read_added({{"content", token}, {"normalized", true}}, id);
    }
  }
  const std::string end = "<|endoftext|>";
  start_ = special_id(settings["bos_token"], "<|startoftext|>");
  end_ = special_id(settings["eos_token"], end);
  padding_ = special_id(settings["pad_token"], end);
  unknown_ = special_id(settings["unk_token"], end);
  // A huge number is how transformers says that it does not know.
  constexpr double longest = 1 << 16;
  const double length = settings.get("model_max_length", longest);
  if (length < 2) settings.refuse("model_max_length", "leaves no room for a prompt");
  if (length < longest) length_ = static_cast<std::size_t>(length);
}

}  // namespace weightcast::diffusion
