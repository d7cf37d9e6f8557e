#pragma once

// The steps that every conversion shares, whether it ends in weight files, a graph or memory.

#include <cstdint>
#include <string>
#include <vector>

#include "quantize/retype.h"
#include "weightcast/convert.h"

namespace weightcast {

/// Where a conversion ends, which decides the options and the types that it takes.
struct Sink {
  enum class Kind : std::uint8_t { files, graph, memory };

  Kind kind;
  /// For weight files.
  const Format* format = nullptr;
  bool is_folder = false;
};

/// A model that is ready to be laid out, and what was done to it. No weight has been read for it,
/// apart from those that decide a type.
struct Conversion {
  Model model;
  /// Empty if no types were chosen.
  std::vector<TensorRecord> records;
  Notes notes;
  std::vector<MergeReport> merges{};
  /// The tensors that were left out of a model whose config still describes them.
  std::vector<std::string> gaps{};
  /// The rules that the types keep to; null if there are none.
  const Loader* loader = nullptr;
  /// Whether the layout changed the names or their order.
  bool is_rearranged = false;
};

inline bool selects_tensors(const ConvertOptions& options) {
  return !options.include.empty() || !options.exclude.empty();
}

/// How messages name the adapter, which has no path if it came from memory.
std::string lora_label(const MergeReport& report);

/// Merges, selects, arranges, renames and retypes. Throws `UsageError` for an option that the sink
/// does not take. `budget` is null unless the options have a size.
Conversion prepare(const Model& model, const ConvertOptions& options, const Sink& sink,
                   const Context& context, SizeBudget* budget = nullptr);

}  // namespace weightcast
