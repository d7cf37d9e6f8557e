#pragma once

// The steps that every conversion shares, whether it ends in weight files, a graph or memory.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "quantize/retype.h"
#include "quantize/widen.h"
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
  /// What is recognised under the final names.
  std::vector<Part> parts{};
};

inline bool selects_tensors(const ConvertOptions& options) {
  return !options.include.empty() || !options.exclude.empty();
}

/// How messages name the adapter, which has no path if it came from memory.
std::string lora_label(const MergeReport& report);

/// The steps of a conversion, in order. A copy goes on from where its original stands, so several
/// outputs or several tries share the earlier steps.
class Preparation {
 public:
  /// Merges and selects. Throws `UsageError` for an option that the sink does not take.
  Preparation(const Model& model, const ConvertOptions& options, const Sink& sink,
              const Context& context);

  /// Arranges and renames.
  void arrange(const ConvertOptions& options, const Sink& sink);

  /// Chooses the types. `budget` is null unless the options have a size.
  Conversion finish(const ConvertOptions& options, const Context& context,
                    SizeBudget* budget = nullptr) const;

 private:
  /// A model of many tensors is slow to copy, so the source stands in until a step changes it.
  const Model& current() const { return edited_ ? *edited_ : source_; }

  void merge_loras(const ConvertOptions& options);
  void arrange_for_memory(const ConvertOptions& options);
  void arrange_in(Container container, bool to_folder, const ConvertOptions& options);
  void leave_out_kernel_choices();

  const Model& source_;
  const Context& context_;
  Sink sink_;
  std::optional<Model> edited_;
  /// All but the model and its records.
  Conversion so_far_;
  /// Copies share this.
  std::shared_ptr<F16Checks> checks_ = std::make_shared<F16Checks>();
};

/// All the steps in one call.
Conversion prepare(const Model& model, const ConvertOptions& options, const Sink& sink,
                   const Context& context);

}  // namespace weightcast
