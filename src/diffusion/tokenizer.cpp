#include "diffusion/tokenizer.h"

#include <algorithm>

#include "core/text/text.h"
#include "core/text/unicode.h"
#include "diffusion/words.h"

namespace weightcast::diffusion {
namespace {

/// Appends the ids of each added word in the text, the longest where several start together, and
/// hands what lies between them to `encode_rest`.
template <typename Encode>
void split_at_added(std::string_view text, const std::map<std::string, TokenIds>& added,
                    TokenIds& ids, const Encode& encode_rest) {
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    // A word sorts after its own prefixes, so searching backwards finds the longest match.
    const auto found = std::find_if(added.rbegin(), added.rend(), [&](const auto& entry) {
      return text.substr(at).starts_with(entry.first);
    });
    if (found == added.rend()) {
      ++at;
      continue;
    }
    encode_rest(text.substr(done, at - done));
    ids.insert(ids.end(), found->second.begin(), found->second.end());
    done = at += found->first.size();
  }
  encode_rest(text.substr(done));
}

}  // namespace

void Tokenizer::add(const std::string& word, TokenIds ids) {
  const std::string key = normalized(word);
  if (key.empty() || key == " ") fail<UsageError>("a token cannot be blank");
  if (vocabulary_.contains(word) || !added_normalized_.emplace(key, std::move(ids)).second) {
    fail<UsageError>("{} is a token already; give another, as in FILE:TOKEN", quote(word));
  }
}

void Tokenizer::encode_word(std::string_view word, TokenIds& ids) const {
  TokenIds parts;
  for (std::size_t i = 0; i < word.size(); ++i) {
    const auto found = vocabulary_.find(symbol_of(static_cast<unsigned char>(word[i])) +
                                        (i + 1 == word.size() ? "</w>" : ""));
    parts.push_back(found == vocabulary_.end() ? unknown_ : found->second);
  }
  while (true) {
    const Merge* best = nullptr;
    auto place = parts.end();
    for (auto right = parts.begin() + 1; right != parts.end(); ++right) {
      const auto merge = merges_.find({*(right - 1), *right});
      if (merge == merges_.end() || (best != nullptr && best->rank <= merge->second.rank)) continue;
      best = &merge->second;
      place = right;
    }
    if (best == nullptr) break;
    *(place - 1) = best->result;
    parts.erase(place);
  }
  ids.insert(ids.end(), parts.begin(), parts.end());
}

Tokenized Tokenizer::encode(std::string_view text) const {
  if (!is_utf8(text)) fail<UsageError>("the prompt {} is not UTF-8", quote(text));
  TokenIds ids{start_};
  split_at_added(text, added_as_typed_, ids, [&](std::string_view typed) {
    split_at_added(normalized(typed), added_normalized_, ids, [&](std::string_view plain) {
      for (const std::string_view word : words_in(plain)) encode_word(word, ids);
    });
  });
  const std::size_t dropped = ids.size() - std::min(ids.size(), length_ - 1);
  ids.resize(ids.size() - dropped);
  ids.push_back(end_);
  ids.resize(length_, padding_);
  return {ids, dropped};
}

}  // namespace weightcast::diffusion
