// The rows of text that describe adapters and merges.

#include <map>

#include "commands/reports/text.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

/// "16 (120 modules), 32 (8)", or the range if there are many.
template <typename Key>
std::string counts_text(const std::map<Key, std::uint64_t>& counts) {
  constexpr std::size_t most_listed = 6;
  const auto text = [](const Key& key) {
    if constexpr (std::floating_point<Key>) {
      return fmt::format("{:.4g}", key);
    } else {
      return fmt::to_string(key);
    }
  };
  if (counts.size() > most_listed) {
    return text(counts.begin()->first) + " to " + text(counts.rbegin()->first);
  }
  std::vector<std::string> items;
  for (const auto& [key, count] : counts) {
    items.push_back(fmt::format("{} ({})", text(key),
                                items.empty() ? counted(count, "module") : with_commas(count)));
  }
  return fmt::to_string(fmt::join(items, ", "));
}

/// The denoiser's family has a row of its own, so only the text encoders' are added.
std::map<std::string, std::uint64_t> components_with_families(const LoraDescription& lora) {
  std::map<std::string, std::uint64_t> counts;
  for (const auto& [name, modules] : lora.components) {
    const auto family = lora.families.find(name);
    const bool is_named = name.starts_with("text") && family != lora.families.end();
    counts[is_named ? fmt::format("{} ({})", name, family->second) : name] = modules;
  }
  return counts;
}

}  // namespace

void add_skipped(const std::vector<Skipped>& skipped, Table& table) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [module, reason] : skipped) by_reason[reason].push_back(module);
  for (const auto& [reason, modules] : by_reason) {
    table.add({"skipped", reason + ": " + quote_some(modules)});
  }
}

void add_merges(const std::vector<MergeReport>& merges, Table& table) {
  for (const MergeReport& merge : merges) {
    const std::string text = merge.text_strength == merge.strength
                                 ? ""
                                 : fmt::format(" ({} in text encoders)", merge.text_strength);
    table.add({"lora", fmt::format("{} at {}{}: {} applied, {} skipped", path_label(merge.lora),
                                   merge.strength, text, counted(merge.applied.size(), "module"),
                                   merge.skipped.size())});
    add_skipped(merge.skipped, table);
  }
}

void add_description(const LoraDescription& lora, Table& table) {
  const auto add = [&](const char* label, const std::string& text) {
    if (!text.empty()) table.add({label, text});
  };
  add("adapter", counts_text(lora.algorithms));
  add("dialect", lora.dialect);
  add("family", lora.family.empty() ? "unknown" : lora.family);
  add("changes", counts_text(components_with_families(lora)));
  add("ranks", counts_text(lora.ranks));
  add("scales", counts_text(lora.scales));
  add("trigger words", fmt::to_string(fmt::join(lora.trigger_words, "; ")));
  add("unusable", lora.problem);
}

}  // namespace weightcast::commands
