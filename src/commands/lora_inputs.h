#pragma once

// The adapters that a verb reads, with their strengths and what is stated about them.

#include <optional>
#include <vector>

#include "commands/fields.h"
#include "weightcast/lora.h"

namespace weightcast::commands {

struct LoraInputs {
  /// Each is FILE[:STRENGTH[:TEXT_STRENGTH]], a model, or a list of a source and its strengths.
  std::vector<Given> entries;
  /// Empty, or one for each entry; an alpha given as "auto" has no value.
  std::vector<std::optional<double>> alphas;
  bool altered_base = false;
  bool allow_unmatched = false;

  /// Lists --lora-alpha and --altered-base.
  void describe_facts(Fields& fields);
  /// Lists the options for merging: --lora, --allow-unmatched and the facts.
  void describe(Fields& fields);

  std::vector<Lora> open(const OpenOptions& reading, const Job& job) const;

  /// Merges the adapters into a model that was opened with `reading`, and tells what was applied.
  Model merged_into(Model model, const OpenOptions& reading, const Job& job) const;
};

}  // namespace weightcast::commands
