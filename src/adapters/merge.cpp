#include <algorithm>

#include "adapters/each_graph.h"
#include "adapters/locate.h"
#include "adapters/patched_weights.h"
#include "adapters/tied_head.h"
#include "core/fail.h"
#include "core/text.h"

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
      : base_(base), allow_unmatched_(allow_unmatched), locator_(base, context), weights_(base) {}

  MergeReport add(const Lora& lora) {
    const Adapter adapter = read_adapter(lora.weights);
    return located(path_label(lora.weights.origin.path), [&] { return add(lora, adapter); });
  }

  const PatchedWeights& weights() const { return weights_; }

 private:
  MergeReport add(const Lora& lora, const Adapter& adapter) {
    MergeReport report{.lora = lora.weights.origin.path,
                       .strength = lora.strength,
                       .text_strength = lora.text_strength.value_or(lora.strength),
                       .skipped = adapter.ignored,
                       .notes = adapter.notes};
    const std::vector<Location> locations = locator_.locate(adapter.patches);
    std::vector<Skipped> unmatched = adapter.unknown;
    bool lacks_text_encoder = false;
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
      } else {
        located("module " + quote(patch.label), [&] { weights_.add(patch, location, strength); });
        if (report.applied.empty() || report.applied.back() != patch.label) {
          report.applied.push_back(patch.label);
        }
      }
    }
    check_something_fits(adapter, locations, unmatched);
    if (!unmatched.empty() && !allow_unmatched_) {
      fail<UsageError>(
          "{} would not be applied:{}\n{}--allow-unmatched merges the rest",
          counted(unmatched.size(), "module"), reasons_text(unmatched),
          lacks_text_encoder ? "FILE:STRENGTH:0 leaves the text encoders out, and " : "");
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
  Locator locator_;
  PatchedWeights weights_;
};

}  // namespace
}  // namespace adapters

Merged merge(const Model& model, std::span<const Lora> loras, bool allow_unmatched,
             const Context& context) {
  if (model.origin.is_raw) fail<UsageError>("--raw only copies, so it does not go with --lora");
  if (adapters::is_cut_into_graphs(model)) {
    return adapters::merge_into_each_graph(model, loras, allow_unmatched, context);
  }
  const std::optional<Model> with_head = adapters::with_its_head(model);
  adapters::Merger merger(with_head ? *with_head : model, allow_unmatched, context);
  std::vector<MergeReport> reports;
  for (const Lora& lora : loras) reports.push_back(merger.add(lora));
  const Model merged = merger.weights().model(context);
  return {with_head ? adapters::settle_head(merged, context) : merged, std::move(reports)};
}

}  // namespace weightcast
