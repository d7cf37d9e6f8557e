#include "cli/suggestions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <numeric>

#include "core/text/text.h"

namespace weightcast::cli {
namespace {

/// Pairs of the word that other tools use and ours for the same thing.
constexpr auto synonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"quantize", "convert"},    {"merge", "convert"},
    {"info", "inspect"},        {"show", "inspect"},
    {"list", "inspect"},        {"compare", "diff"},
    {"check", "verify"},        {"download", "pull"},
    {"upload", "push"},         {"merge", "combine"},
    {"target", "--for"},        {"outtype", "--type"},
    {"overwrite", "--force"},   {"maxshardsize", "--shard-size"},
    {"sampler", "--scheduler"}, {"cfg", "--guidance"},
    {"ort", "onnxruntime"},     {"hf", "transformers"},
    {"ldm", "original"},        {"paddle", "pdparams"},
    {"paddle", "ppdiffusers"},
});

/// Drops case and punctuation, which are what people most often remember wrongly.
std::string letters_of(std::string_view word) {
  std::string letters = lowercase(word);
  std::erase_if(letters, [](unsigned char c) { return std::ispunct(c) != 0; });
  return letters;
}

/// How many letters must be added, dropped, changed or swapped with their neighbour.
std::size_t edits_between(std::string_view a, std::string_view b) {
  std::vector edits(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  std::iota(edits[0].begin(), edits[0].end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    edits[i][0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      edits[i][j] = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                              edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits.back().back();
}

/// An abbreviation counts as one slip, however short it is.
std::size_t slips_between(const std::string& typed, const std::string& candidate) {
  const std::pair<std::string_view, std::string_view> pair(typed, candidate);
  if (std::ranges::count(synonyms, pair) > 0) return 0;
  const std::string letters = letters_of(candidate);
  return letters != typed && letters.starts_with(typed) ? 1 : edits_between(typed, letters);
}

Words nearest(std::string_view typed, const Words& candidates) {
  constexpr std::size_t most_suggestions = 3;
  const std::string letters = letters_of(typed);
  if (letters.empty()) return {};
  std::size_t fewest = std::max<std::size_t>(letters.size() / 3, 1);
  Words found;
  for (const std::string& candidate : candidates) {
    const std::size_t slips = slips_between(letters, candidate);
    if (slips < fewest) found.clear();
    if (slips <= fewest) found.push_back(candidate);
    fewest = std::min(fewest, slips);
  }
  // "q8" is as near to "f8" as to "q8_0", so candidates that begin with the typed word win.
  const auto is_begun = [&](const std::string& word) {
    return letters_of(word).starts_with(letters);
  };
  if (std::ranges::any_of(found, is_begun)) std::erase_if(found, std::not_fn(is_begun));
  found.resize(std::min(found.size(), most_suggestions));
  return found;
}

std::string question(const Words& suggestions) {
  return suggestions.empty() ? "" : fmt::format("did you mean {}?", fmt::join(suggestions, " or "));
}

const OptionSyntax* find_option(std::string_view name, const CommandSyntax& command) {
  for (const OptionSyntax& option : command.options) {
    if (std::ranges::count(option.names, name) > 0) return &option;
  }
  return nullptr;
}

}  // namespace

std::string did_you_mean(std::string_view typed, const Words& candidates) {
  return question(nearest(typed, candidates));
}

std::string advice_on_command(std::string_view typed, const CommandSyntax& group,
                              const Syntax& syntax) {
  Words words;
  for (const CommandSyntax& command : syntax) {
    if (command.is_in(group)) words.push_back(command.word());
  }
  for (const CommandSyntax& command : syntax) {
    if (command.word() == typed) return question({"weightcast " + command.name});
  }
  return did_you_mean(typed, words);
}

std::string advice_on_option(std::string_view typed, const CommandSyntax& command,
                             const Syntax& syntax) {
  Words names;
  for (const OptionSyntax& option : command.options) names.push_back(option.names.back());
  // A lone letter is too little to go by.
  if (letters_of(typed).size() > 1 && !nearest(typed, names).empty()) {
    return did_you_mean(typed, names);
  }
  Words owners;
  for (const CommandSyntax& other : syntax) {
    if (!other.name.empty() && find_option(typed, other) != nullptr) owners.push_back(other.name);
  }
  if (owners.empty()) return "";
  return command.name.empty() ? "options go after the command"
                              : fmt::format("it goes with {}", fmt::join(owners, ", "));
}

}  // namespace weightcast::cli
