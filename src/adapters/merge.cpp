#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "adapters/each_graph.h"
#include "adapters/locate.h"
#include "adapters/patched.h"
#include "adapters/tied_head.h"
#include "core/fail.h"
#include "core/text.h"
#include "families/translate.h"
#include "transforms/amended.h"
#include "transforms/rows.h"
#include "transforms/transpose.h"

namespace weightcast {
namespace adapters {
namespace {

Tensor with_columns(const Tensor& matrix, std::uint64_t columns) {
  const Shape& shape = matrix.shape();
  if (shape[1] >= columns) return matrix;
  return join_columns({matrix, zeros(matrix.dtype(), {shape[0], columns - shape[1]})});
}

/// The base's tensors as the patches so far have left them.
class Weights {
 public:
  explicit Weights(const Model& base) : base_(base) {}

  void apply(Patch patch, const Location& location, double strength) {
    const Site& site = *location.site;
    if (location.is_turned) patch = turned(std::move(patch));
    const auto change = [&](const Tensor& weight) { return changed(weight, patch, strength); };
    if (!site.names) return put(site.tensors.front(), change(get(site.tensors.front())));

    // The patch is applied in its own naming, to a view of the base that is then undone.
    const Reshaping& reshaping = *site.names->reshaping;
    const auto in_order = [&](Side side, const Tensor& tensor) {
      return reshaping.transposes ? transposed(tensor)
                                  : in_row_order(side, tensor, reshaping, site.columns);
    };
    std::vector<Tensor> pieces;
    if (site.side == Side::hub) {
      const Tensor whole = in_order(Side::hub, get(site.tensors.front()));
      for (const Range rows : piece_rows(*site.names, rows_of(whole), site.columns)) {
        pieces.push_back(slice_rows(whole, rows));
      }
      pieces[site.names->piece] = change(pieces[site.names->piece]);
      return put(site.tensors.front(), in_order(Side::native, join_rows(pieces)));
    }
    for (const std::string& name : site.tensors) pieces.push_back(get(name));
    const Tensor whole = in_order(Side::hub, change(in_order(Side::native, join_rows(pieces))));
    std::uint64_t first = 0;
    for (std::size_t i = 0; i < pieces.size(); first += rows_of(pieces[i++])) {
      put(site.tensors[i],
          pieces.size() == 1 ? whole : slice_rows(whole, {first, rows_of(pieces[i])}));
    }
  }

  Model model(const Context& context) const {
    Model result = base_.without_tensors();
    std::vector<std::string> untied;
    for (NamedTensor entry : base_.tensors()) {
      const auto found = values_.find(entry.name);
      if (entry.tied_to && (found != values_.end() || values_.contains(*entry.tied_to))) {
        untied.push_back(entry.name);
      }
      if (found != values_.end()) {
        if (found->second.shape() != entry.tensor.shape()) {
          context.warn(fmt::format(
              "{} grew from {} to {}; set in_channels or vocab_size in the model's config to match",
              tensor_label(entry.name), shape_text(entry.tensor.shape()),
              shape_text(found->second.shape())));
        }
        entry.tensor = amended(entry.tensor, found->second);
      }
      result.add(std::move(entry));
    }
    if (!untied.empty()) {
      context.warn(quote_some(untied) +
                   " no longer shares its values with another tensor, so the model's config must "
                   "not tie them");
    }
    return result;
  }

 private:
  Tensor get(const std::string& name) const {
    const auto found = values_.find(name);
    return found != values_.end() ? found->second : decoded(base_.at(name));
  }

  void put(const std::string& name, const Tensor& values) {
    values_.insert_or_assign(name, values);
  }

  Tensor changed(Tensor weight, Patch patch, double strength) const {
    const Shape shape = shape_of(patch.change);
    if (weight.shape().size() == 2 && shape.size() == 2 &&
        weight.elements() != shape[0] * shape[1]) {
      if (auto* product = std::get_if<Product>(&patch.change);
          product != nullptr && shape[0] == rows_of(weight)) {
        product->down = with_columns(product->down, weight.shape()[1]);
        weight = with_columns(weight, shape[1]);
      } else if (const auto* table = std::get_if<Replacement>(&patch.change);
                 table != nullptr && strength == 1) {
        return decoded(table->values);
      } else {
        fail<UsageError>("a table of another size can only be taken whole, at a strength of 1");
      }
    }
    return patched(weight, patch, strength, cache_);
  }

  const Model& base_;
  std::map<std::string, Tensor> values_;
  std::shared_ptr<FactorCache> cache_ = std::make_shared<FactorCache>();
};

void add_once(std::vector<Skipped>& skipped, const Patch& patch, const std::string& reason) {
  if (skipped.empty() || skipped.back().module != patch.label) {
    skipped.push_back({patch.label, reason});
  }
}

MergeReport apply(const Lora& lora, const Model& base, const Locator& locator, bool allow_unmatched,
                  Weights& weights) {
  const Adapter adapter = read_adapter(lora.weights);
  MergeReport report{.lora = lora.weights.origin.path,
                     .strength = lora.strength,
                     .text_strength = lora.text_strength.value_or(lora.strength),
                     .skipped = adapter.ignored,
                     .notes = adapter.notes};
  located(path_label(report.lora), [&] {
    if (!std::isfinite(report.strength + report.text_strength)) {
      fail<UsageError>("its strength is not a finite number");
    }
    const std::vector<Location> locations = locator.locate(adapter.patches);
    std::vector<Skipped> unmatched = adapter.unknown;
    bool lacks_text_encoder = false;
    for (std::size_t i = 0; i < locations.size(); ++i) {
      const Patch& patch = adapter.patches[i];
      const Location& location = locations[i];
      const bool is_for_text = is_text(location.site != nullptr && patch.owner == Owner::unknown
                                           ? owner_of(*location.site->region)
                                           : patch.owner);
      const double strength = is_for_text ? report.text_strength : report.strength;
      if (strength == 0) {
        add_once(report.skipped, patch, "its strength is 0");
      } else if (location.lacks_owner && !base.origin.component.empty()) {
        add_once(report.skipped, patch, "it is for another component");
      } else if (location.site == nullptr) {
        add_once(unmatched, patch, location.reason);
        lacks_text_encoder |= location.lacks_owner && is_for_text;
      } else {
        located("module " + quote(patch.label), [&] { weights.apply(patch, location, strength); });
        if (report.applied.empty() || report.applied.back() != patch.label) {
          report.applied.push_back(patch.label);
        }
      }
    }
    if (std::ranges::none_of(locations,
                             [](const Location& each) { return each.site != nullptr; })) {
      for (std::size_t i = 0; unmatched.empty() && i < locations.size(); ++i) {
        unmatched.push_back({adapter.patches[i].label, locations[i].reason});
      }
      fail<UsageError>("none of its modules fits {}; is it for another model?{}",
                       path_label(base.origin.path), reasons_text(unmatched));
    }
    if (!unmatched.empty() && !allow_unmatched) {
      fail<UsageError>(
          "{} would not be applied:{}\n{}--allow-unmatched merges the rest",
          counted(unmatched.size(), "module"), reasons_text(unmatched),
          lacks_text_encoder ? "FILE:STRENGTH:0 leaves the text encoders out, and " : "");
    }
    report.skipped.insert(report.skipped.end(), unmatched.begin(), unmatched.end());
  });
  return report;
}

}  // namespace
}  // namespace adapters

Merged merge(const Model& model, std::span<const Lora> loras, bool allow_unmatched,
             const Context& context) {
  if (model.origin.is_raw) fail<UsageError>("--raw only copies, so it does not go with --lora");
  if (adapters::is_cut_into_graphs(model)) {
    return adapters::merge_into_each_graph(model, loras, allow_unmatched, context);
  }
  const std::optional<Model> with_head = adapters::with_its_head(model);
  const Model& base = with_head ? *with_head : model;
  const adapters::Locator locator(base, context);
  adapters::Weights weights(base);
  std::vector<MergeReport> reports;
  for (const Lora& lora : loras) {
    reports.push_back(adapters::apply(lora, base, locator, allow_unmatched, weights));
  }
  const Model merged = weights.model(context);
  return {with_head ? adapters::settle_head(merged, context) : merged, std::move(reports)};
}

}  // namespace weightcast
