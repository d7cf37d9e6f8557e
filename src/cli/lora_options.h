#pragma once

// --lora, for every command that merges, and how adapters are shown.

#include <optional>
#include <string>
#include <vector>

#include "cli/parser.h"
#include "cli/table.h"
#include "weightcast/lora.h"

namespace weightcast::cli {

/// The adapters that the command line names, and what it states about them.
struct LoraArguments {
  /// Each is FILE[:STRENGTH[:TEXT_STRENGTH]].
  std::vector<std::string> files;
  /// Empty, or one for each file; an alpha given as "auto" has no value.
  std::vector<std::optional<double>> alphas{};
  bool altered_base = false;
};

/// Declares --lora-alpha and --altered-base.
void describe_lora_facts(Parser& parser, LoraArguments& loras);

void describe_loras(Parser& parser, LoraArguments& loras, bool& allow_unmatched);

std::vector<Lora> open_loras(const LoraArguments& loras, const OpenOptions& options,
                             const Context& context);

/// The options of `reading` that also suit a second file: the Hub's settings, less the revision.
OpenOptions for_another_file(const OpenOptions& reading);

void add_skipped(const std::vector<Skipped>& skipped, Table& table);
void add_merges(const std::vector<MergeReport>& merges, Table& table);
void add_description(const LoraDescription& lora, Table& table);

}  // namespace weightcast::cli
