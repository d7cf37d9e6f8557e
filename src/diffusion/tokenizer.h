#pragma once

// Turns a prompt into the token ids of a CLIP text encoder.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "diffusion/config.h"

namespace weightcast::diffusion {

using TokenIds = std::vector<std::int64_t>;

struct Tokenized {
  /// Between the start and end tokens, and cut or padded to the tokenizer's length.
  TokenIds ids;
  std::size_t dropped = 0;
};

/// CLIP's byte-pair encoding, with the ids that transformers gives.
class Tokenizer {
 public:
  /// From a folder with tokenizer.json, or with vocab.json and merges.txt.
  Tokenizer(const Model& pipeline, const std::string& folder);

  /// Makes a word, in any letter case, stand for these ids. Throws if it is a token already.
  void add(const std::string& word, TokenIds ids);

  Tokenized encode(std::string_view text) const;

  std::size_t length() const { return length_; }

 private:
  struct Merge {
    std::size_t rank;
    std::int64_t result;
  };
  /// Words that are found before the text is split, even inside other words.
  using Added = std::map<std::string, TokenIds>;

  void read_vocabulary(const Json& vocabulary);
  void read_merges(const std::string& text);
  void add_merge(std::string_view pair);
  void add_merge(const std::string& left, const std::string& right);
  void read_added(const Json& token, std::int64_t id);
  void read_settings(const Model& pipeline, const std::string& folder);
  std::int64_t special_id(const Json& token, const std::string& fallback);

  void encode_word(std::string_view word, TokenIds& ids) const;

  std::unordered_map<std::string, std::int64_t> vocabulary_;
  std::map<std::pair<std::int64_t, std::int64_t>, Merge> merges_;
  Added added_as_typed_;
  Added added_normalized_;
  std::int64_t start_ = 0;
  std::int64_t end_ = 0;
  std::int64_t padding_ = 0;
  std::int64_t unknown_ = 0;
  std::size_t length_ = 77;
};

}  // namespace weightcast::diffusion
