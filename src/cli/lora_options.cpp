#include "cli/lora_options.h"

#include <map>

#include "commands/lora_argument.h"
#include "commands/option_table.h"
#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::cli {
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

}  // namespace

void describe_lora_facts(Parser& parser, LoraArguments& loras) {
  parser.texts("--lora-alpha ALPHA",
               "The alpha of a LoRA's training; of several, one each in order, or auto",
               [&loras](const std::string& text) {
                 const std::optional<double> number = parse_number(text);
                 if (!number && text != "auto") {
                   fail<UsageError>("--lora-alpha takes a number or auto, not {}", quote(text));
                 }
                 loras.alphas.push_back(number);
               });
  parser.flag("--altered-base", "The base is the one that training left, as with PiSSA",
              loras.altered_base);
}

void describe_loras(Parser& parser, LoraArguments& loras, bool& allow_unmatched) {
  parser.repeated("--lora FILE[:STRENGTH[:TEXT]]",
                  "Merge a LoRA; TEXT is its strength in the text encoders", loras.files);
  describe_unmatched(parser, allow_unmatched);
  describe_lora_facts(parser, loras);
}

OpenOptions for_another_file(const OpenOptions& reading) {
  OpenOptions options{.hub = reading.hub};
  options.hub.revision.clear();
  return options;
}

std::vector<Lora> open_loras(const LoraArguments& loras, const OpenOptions& options,
                             const Context& context) {
  if (!loras.alphas.empty() && loras.alphas.size() != loras.files.size()) {
    fail<UsageError>(
        "give --lora-alpha once for each LoRA, in order; auto leaves one to its files");
  }
  std::vector<Lora> opened;
  for (std::size_t i = 0; i < loras.files.size(); ++i) {
    const auto [path, strength, text_strength] = parse_lora_argument(loras.files[i]);
    opened.push_back({open_lora(path, options, context), strength, text_strength,
                      loras.alphas.empty() ? std::nullopt : loras.alphas[i], loras.altered_base});
  }
  return opened;
}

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
  add("changes", counts_text(lora.components));
  add("ranks", counts_text(lora.ranks));
  add("scales", counts_text(lora.scales));
  add("trigger words", fmt::to_string(fmt::join(lora.trigger_words, "; ")));
  add("unusable", lora.problem);
}

}  // namespace weightcast::cli
