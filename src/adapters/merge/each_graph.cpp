#include "adapters/merge/each_graph.h"

#include <algorithm>

#include "transforms/edit.h"

namespace weightcast::adapters {
namespace {

struct Cut {
  std::string prefix;
  Model model;
  /// An encoder is exported by itself, so its names lose this prefix, which adapters still have.
  std::string lost_prefix{};
};

std::vector<Cut> cuts_of(const Model& graphs) {
  std::vector<Cut> cuts;
  for (const Component& component : graphs.components) {
    const std::string prefix = component.name + "/";
    Cut& cut = cuts.emplace_back(Cut{prefix, under_prefix(graphs, prefix)});
    const auto has_it = [](const NamedTensor& entry) {
      return entry.name.find("encoder.") != std::string::npos;
    };
    if (component.name == "encoder_model" && std::ranges::none_of(cut.model.tensors(), has_it)) {
      cut.lost_prefix = "encoder.";
    }
  }
  return cuts;
}

/// The model before it was cut, in which `first` supplies the layers that several graphs have.
Model rejoined(const Cut& first, const std::vector<Cut>& cuts) {
  Model whole = first.model.without_tensors();
  whole.components.clear();
  const auto add = [&](const Cut& cut) {
    for (const NamedTensor& entry : cut.model.tensors()) {
      const std::string name = cut.lost_prefix + entry.name;
      if (whole.find(name) == nullptr) whole.add(name, entry.tensor);
    }
  };
  add(first);
  std::ranges::for_each(cuts, add);
  return whole;
}

}  // namespace

bool is_cut_into_graphs(const Model& model) {
  return !model.origin.graphs.empty() && !model.components.empty() &&
         std::ranges::count(model.side_files, "model_index.json", &SideFile::path) == 0;
}

Merged merge_into_each_graph(const Model& model, std::span<const Lora> loras, bool allow_unmatched,
                             const Context& context) {
  const std::vector<Cut> cuts = cuts_of(model);
  Merged result{model.without_tensors(), {}};
  Context quiet = context;
  for (const Cut& cut : cuts) {
    Merged merged = merge(rejoined(cut, cuts), loras, allow_unmatched, quiet);
    quiet.on_warning = nullptr;  // Every graph gives the same warnings.
    for (const NamedTensor& entry : cut.model.tensors()) {
      result.model.add(cut.prefix + entry.name, merged.model.at(cut.lost_prefix + entry.name));
    }
    // An adapter that changes the tokens brings its tokenizer.
    result.model.side_files = std::move(merged.model.side_files);
    result.reports = std::move(merged.reports);
  }
  return result;
}

}  // namespace weightcast::adapters
