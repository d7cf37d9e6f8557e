// Merges adapters into a model: locates each patch, reports those that do not fit, and applies the
// rest in order.

#include <algorithm>
#include <map>

#include "adapters/merge/base_config.h"
#include "adapters/merge/each_graph.h"
#include "adapters/merge/locate.h"
#include "adapters/merge/patched_weights.h"
#include "adapters/usable.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/qkv_order.h"

namespace weightcast {
namespace adapters {
namespace {

void add_once(std::vector<Skipped>& skipped, const Patch& patch, const std::string& reason) {
  if (skipped.empty() || skipped.back().module != patch.label) {
    skipped.push_back({patch.label, reason});
  }
}

/// Merges adapters into one base, in order.
class Merger {
 public:
  Merger(const Model& base, bool allow_unmatched, const Context& context)
      : base_(base),
        allow_unmatched_(allow_unmatched),
        context_(context),
        locator_(base, context) {}

  MergeReport add(const Lora& lora) {
    const Adapter adapter = usable_adapter(lora, context_);
    return located(path_label(lora.weights.origin.path), [&] { return add(lora, adapter); });
  }

  Model model() {
    const Ties& ties = locator_.ties();
    // Values that the trainer wrote to the base itself go first, as all adapters add on top.
    std::ranges::stable_sort(steps_, {}, [](const Step& step) {
      return std::pair(!step.patch.reaches_ties,
                       step.patch.reaches_ties && !step.patch.rows.empty());
    });
    PatchedWeights weights(ties.model());
    std::vector<TokenChange> token_changes;
    for (const Step& step : steps_) {
      located(path_label(step.adapter->origin.path),
              [&] { located("module " + quote(step.patch.label), [&] { apply(step, weights); }); });
      if (ties.is_per_token(step.tensor())) token_changes.push_back({step.adapter, step.tensor()});
    }
    Model merged = with_new_sizes(weights.model(), ties, context_);
    take_tokenizers(merged, token_changes);
    return ties.settled(std::move(merged), weights.changes(), context_);
  }

 private:
  struct Step {
    const Model* adapter;
    Patch patch;
    Location location;
    double strength;

    const std::string& tensor() const { return location.site->tensors.front(); }
  };

  void apply(const Step& step, PatchedWeights& weights) {
    if (!step.patch.reaches_ties) return weights.add(step.patch, step.location, step.strength);
    // PEFT may save the same values under each of the tied names.
    const Step* earlier = reached_[step.tensor()];
    const bool was_reached = earlier != nullptr && earlier->adapter == step.adapter &&
                             earlier->patch.rows == step.patch.rows;
    if (was_reached && look_alike(std::get<Replacement>(earlier->patch.change).values,
                                  std::get<Replacement>(step.patch.change).values)) {
      return;
    }
    weights.add(step.patch, step.location, step.strength);
    if (was_reached) return;
    for (const std::string& name : locator_.ties().group_of(step.tensor())) {
      if (name == step.tensor()) continue;
      weights.share(step.tensor(), name);
      reached_[name] = &step;
    }
  }

  MergeReport add(const Lora& lora, const Adapter& adapter) {
    MergeReport report{.lora = lora.weights.origin.path,
                       .strength = lora.strength,
                       .text_strength = lora.text_strength.value_or(lora.strength),
                       .skipped = adapter.ignored,
                       .notes = adapter.notes};
    const std::vector<Location> locations = locator_.locate(adapter.patches);
    std::vector<Skipped> unmatched = adapter.unknown;
    bool lacks_text_encoder = false;
    bool lacks_whole_layer = false;
    for (std::size_t i = 0; i < locations.size(); ++i) {
      const Patch& patch = adapter.patches[i];
      const Location& location = locations[i];
      const Owner owner = location.site != nullptr && patch.owner == Owner::unknown
                              ? owner_of(*location.site->region)
                              : patch.owner;
      const double strength = strength_of(lora, patch, owner);
      if (strength == 0) {
        add_once(report.skipped, patch, "its strength is 0");
      } else if (location.lacks_owner && !base_.origin.component.empty()) {
        add_once(report.skipped, patch, "it is for another component");
      } else if (location.site == nullptr) {
        add_once(unmatched, patch, location.reason);
        lacks_text_encoder |= location.lacks_owner && is_text(owner);
        lacks_whole_layer |= std::holds_alternative<Replacement>(patch.change);
      } else {
        steps_.push_back({&lora.weights, patch, location, strength});
        if (report.applied.empty() || report.applied.back() != patch.label) {
          report.applied.push_back(patch.label);
        }
      }
    }
    check_something_fits(adapter, locations, unmatched);
    if (!unmatched.empty() && !allow_unmatched_) {
      // Without a layer that was trained whole, such as a classifier, the rest is of no use.
      fail<UsageError>("{} would not be applied:{}\n{}{}", counted(unmatched.size(), "module"),
                       reasons_text(unmatched),
                       lacks_text_encoder ? "FILE:STRENGTH:0 leaves the text encoders out; " : "",
                       lacks_whole_layer
                           ? "the base must have each layer that the adapter replaces"
                           : "--allow-unmatched merges only the rest, which changes the effect");
    }
    report.skipped.insert(report.skipped.end(), unmatched.begin(), unmatched.end());
    return report;
  }

  void check_something_fits(const Adapter& adapter, const std::vector<Location>& locations,
                            std::vector<Skipped> unmatched) const {
    if (std::ranges::any_of(locations, [](const Location& each) { return each.site != nullptr; })) {
      return;
    }
    // All may have been skipped, and the message needs a reason.
    if (unmatched.empty()) unmatched = {{adapter.patches.front().label, locations.front().reason}};
    fail<UsageError>("none of its modules fits {}; is it for another model?{}",
                     path_label(base_.origin.path), reasons_text(unmatched));
  }

  const Model& base_;
  bool allow_unmatched_;
  const Context& context_;
  Locator locator_;
  std::vector<Step> steps_;
  /// The last step that changed a tensor through a tie.
  std::map<std::string, const Step*> reached_;
};

}  // namespace
}  // namespace adapters

Merged merge(const Model& model, std::span<const Lora> loras, bool allow_unmatched,
             const Context& context) {
  if (model.origin.is_raw) fail<UsageError>("--raw only copies, so it does not go with --lora");
  if (adapters::is_cut_into_graphs(model)) {
    return adapters::merge_into_each_graph(model, loras, allow_unmatched, context);
  }
  // Adapters are read with q, k and v stacked.
  const std::vector<Part> parts = find_parts(model, context);
  Notes on_the_order;
  const std::optional<Model> stacked = with_qkv_stacked(model, parts, on_the_order);
  adapters::Merger merger(stacked ? *stacked : model, allow_unmatched, context);
  std::vector<MergeReport> reports;
  for (const Lora& lora : loras) reports.emplace_back(merger.add(lora)).notes.add_all(on_the_order);
  return {stacked ? with_qkv_interleaved(merger.model(), parts) : merger.model(),
          std::move(reports)};
}

}  // namespace weightcast
