#include "graphs/refill/proof.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/roles.h"
#include "graphs/refill/libraries.h"
#include "graphs/refill/provenance.h"
#include "graphs/refill/samples.h"
#include "transforms/amended.h"

namespace weightcast::graphs {
namespace {

using NameSet = std::set<std::string, std::less<>>;

std::string quote_names(const NameSet& names) {
  return quote_some(std::vector(names.begin(), names.end()));
}

void add_with_parents(std::string_view module, NameSet& modules) {
  while (modules.emplace(module).second && !module.empty()) module = parent_of(module);
}

/// Whether a module computes with the parameter by its own code, and not as a layer or a norm does.
bool is_bare(const Binding& binding) {
  const std::string& name = binding.listed.name;
  return binding.purpose.duty == Duty::unknown && role_of_layer(parent_of(name)) != Role::norm;
}

/// The parameters that get other values, by the modules that own or use them.
class Changes {
 public:
  void add(const Binding& binding) {
    const std::string& name = binding.listed.name;
    // Folds of round parameters are round too, so round constants beside them prove nothing.
    const bool hides_folds = is_bare(binding) && is_regular(binding.operand.value);
    for (const std::string_view module : {parent_of(name), {binding.scope.module}}) {
      in_[std::string(module)].insert(name);
      add_with_parents(module, around_);
      if (hides_folds) with_round_values_.emplace(module);
    }
  }

  bool is_in(const std::string& module) const { return in_.contains(module); }
  bool is_under(const std::string& module) const { return around_.contains(module); }

  /// Whether a constant's values alone show that it was not computed from these parameters.
  bool cannot_give(const Binding& constant) const {
    const std::string& module = constant.scope.module;
    const Tensor& values = constant.operand.value;
    // Many values look round once they have been rounded to 16 bits.
    const bool is_coarse =
        is_half(values.dtype()) && is_in(module) && role_of_layer(module) != Role::norm;
    return !is_coarse && !with_round_values_.contains(module) && is_regular(values);
  }

  void refuse(const std::vector<const Binding*>& constants, std::string_view advice) const {
    if (constants.empty()) return;
    NameSet labels;
    for (const Binding* each : constants) labels.insert(constant_label(*each));
    const auto beside = in_.find(constants.front()->scope.module);
    fail<UnsupportedError>(
        "the export may have folded weights into {}: if computed from {}, that would not follow "
        "the new values. {}, or state with --not-folded that it does not depend on them",
        quote_names(labels),
        beside == in_.end() ? "those that change" : quote_names(beside->second), advice);
  }

 private:
  std::map<std::string, NameSet> in_;
  NameSet around_;
  NameSet with_round_values_;
};

bool is_stated_unfolded(const Graph& graph, const std::string& name) {
  return graph.not_folded &&
         (graph.not_folded->found_in(name) || graph.not_folded->found_in(graph.prefix + name));
}

/// Whether the constant is known to be independent of every parameter.
bool is_fixed(const Graph& graph, const Binding& constant) {
  return !constant.operand.is_float() || is_derived_from_config(constant.listed.name) ||
         is_stated_unfolded(graph, constant_label(constant)) ||
         is_structural(graph.file->net, constant);
}

class Prover {
 public:
  explicit Prover(Filling& filling)
      : filling_(filling), graph_(filling.graph), net_(graph_.file->net), library_(graph_) {}

  void run() && {
    std::vector<const Binding*> unfilled;
    for (std::size_t i = 0; i < graph_.bindings.size(); ++i) {
      const bool is_open = !filling_.tensors[i] && !filling_.kept.contains(i);
      if (is_open && !is_fixed(graph_, graph_.bindings[i])) unfilled.push_back(&graph_.bindings[i]);
    }
    require_no_missing_parameter(unfilled);
    require_plain_parameters();
    require_independence(unfilled);
    for (std::size_t i = 0; i < graph_.bindings.size(); ++i) {
      if (filling_.tensors[i]) graph_.bindings[i].is_proven = true;
    }
  }

 private:
  bool is_parameter(const Binding& binding) const {
    if (binding.candidates.empty()) return false;
    const Exporter exporter = binding.scope.exporter;
    const bool has_duty = binding.purpose.duty != Duty::unknown;
    if (is_recorded_parameter(net_, binding)) {
      // Only PyTorch's own exporters tell a parameter from a buffer that no checkpoint holds.
      return has_duty || exporter == Exporter::torchscript || exporter == Exporter::dynamo ||
             !is_regular(binding.operand.value);
    }
    // A norm without parameters is given ones and zeros, which TorchScript marks as literals.
    return has_duty &&
           (exporter == Exporter::torchscript || varies(sample_of(binding.operand.value)));
  }

  void require_no_missing_parameter(const std::vector<const Binding*>& unfilled) const {
    NameSet missing;
    for (const Binding* each : unfilled) {
      if (is_parameter(*each)) missing.insert(each->listed.name);
    }
    if (missing.empty()) return;
    fail<UnsupportedError>(
        "the checkpoint has nothing for {}; pass --exclude for those that are to keep the graph's "
        "own values",
        quote_names(missing));
  }

  /// The constants that take new tensors must have been those parameters, and no function of them.
  void require_plain_parameters() const {
    std::map<std::size_t, Kinship> nameless;
    NameSet tuned_layers;
    NameSet doubtful;
    for (std::size_t i = 0; i < graph_.bindings.size(); ++i) {
      const Binding& binding = graph_.bindings[i];
      const std::optional<Tensor>& fresh = filling_.tensors[i];
      if (!fresh || is_stated_unfolded(graph_, binding.listed.name)) continue;
      require_trace_of_folds(binding, *fresh);
      if (binding.is_proven) continue;
      const Kinship kin =
          kinship(binding.as(binding.listed), binding.operand.is_quantized(), *fresh);
      if (kin.is_tuned) tuned_layers.emplace(binding.listed.name);
      const bool is_named =
          binding.operand.name == binding.listed.name || is_recorded_parameter(net_, binding);
      if (!kin.is_tuned && !is_named) nameless.emplace(i, kin);
    }
    for (const auto& [index, kin] : nameless) {
      const Binding& binding = graph_.bindings[index];
      const std::string& name = binding.listed.name;
      const bool is_gain = binding.purpose.duty == Duty::vector && leaf_of(name) == "weight";
      const bool is_known = library_.use_as_it_is(name);
      // OpenVINO folds a factor into the preceding matrix, even in a library's model.
      if (kin.factor && (binding.purpose.is_layer_weight() || (!is_known && !is_gain))) {
        fail<UnsupportedError>(
            "{} seems to have been folded with a factor of {:.3g} in the export. --exclude keeps "
            "the graph's own, and --exported-from MODEL shows whether it was",
            tensor_label(name), *kin.factor);
      }
      // A bias is small, so a fine-tune can change it beyond recognition.
      const bool follows_its_layer =
          leaf_of(name) == "bias" && (tuned_layers.contains(child_of(parent_of(name), "weight")) ||
                                      is_filled_with(binding.operand.value, 0));
      if (!follows_its_layer && !is_known) doubtful.insert(name);
    }
    for (const Insertion& each : graph_.insertions) {
      if (each.is_product && !was_ones(each.name)) doubtful.insert(each.name);
    }
    if (doubtful.empty()) return;
    fail<UnsupportedError>(
        "nothing shows whether the graph holds {} unchanged, or folded with something else, as in "
        "0.5 * weight or 1 + weight. Name the checkpoint that it was exported from with "
        "--exported-from, or state with --not-folded that these are unchanged",
        quote_names(doubtful));
  }

  /// Whether a gain that the export dropped was 1 itself, and not 0 with 1 added.
  bool was_ones(const std::string& name) const {
    if (is_stated_unfolded(graph_, name)) return true;
    if (const Tensor* old = filling_.as_exported(name)) return is_filled_with(*old, 1);
    const Alignment& alignment = filling_.alignment;
    const std::vector<float> fresh =
        sample_of(alignment.source->model.at(alignment.to_source(name)));
    return library_.use_as_it_is(name) ||
           std::isfinite(drift(std::vector<float>(fresh.size(), 1), fresh));
  }

  /// Refuses a changed parameter that was all 0 or 1 in the export. Values folded from it, such as
  /// 1 / alpha, were then 0 or 1 too, and every exporter but TorchScript merges or drops those.
  void require_trace_of_folds(const Binding& binding, const Tensor& fresh) const {
    const Exporter exporter = binding.scope.exporter;
    if ((exporter != Exporter::dynamo && exporter != Exporter::openvino) || !is_bare(binding) ||
        library_.contain(binding.scope.module)) {
      return;
    }
    const Tensor old = binding.as(binding.listed);
    if ((!is_filled_with(old, 0) && !is_filled_with(old, 1)) || are_equal(old, fresh)) return;
    fail<UnsupportedError>(
        "{} was all 0 or 1 in the export, so whatever was folded from it has left no trace. Export "
        "the new weights instead, or state with --not-folded that the model only uses it as it is",
        tensor_label(binding.listed.name));
  }

  /// The constants that stay must not have been computed from a parameter that changes.
  void require_independence(std::vector<const Binding*> constants) const {
    NameSet layers;
    for (const Binding& binding : graph_.bindings) {
      if (binding.purpose.is_layer_weight()) layers.insert(binding.scope.module);
    }
    // A library's layers have no constants of their own, unless someone has replaced them.
    std::erase_if(constants, [&](const Binding* each) {
      const std::string& module = each->scope.module;
      // A static export looks up a position table ahead of time.
      const bool is_looked_up = each->operand.name.starts_with("embedding");
      return library_.contain(module) && !layers.contains(module) && !is_looked_up &&
             !each->purpose.is_layer_weight();
    });
    const bool is_all_excluded = filling_.taken.empty() && !filling_.kept.empty();
    if (constants.empty() || is_all_excluded) return;

    Changes changes;
    NameSet with_steady_parameters;
    for (std::size_t i = 0; i < graph_.bindings.size(); ++i) {
      const Binding& binding = graph_.bindings[i];
      const std::optional<Tensor>& fresh = filling_.tensors[i];
      if (fresh && !are_equal(binding.as(binding.listed), *fresh)) {
        changes.add(binding);
      } else if (fresh || filling_.kept.contains(i)) {
        add_with_parents(parent_of(binding.listed.name), with_steady_parameters);
      }
    }
    const NameSet with_steady_folds = modules_of_steady_folds();
    std::erase_if(constants, [&](const Binding* each) {
      const std::string& module = each->scope.module;
      return (with_steady_parameters.contains(module) && !changes.is_under(module)) ||
             (with_steady_folds.contains(module) && !changes.is_in(module)) ||
             changes.cannot_give(*each);
    });
    changes.refuse(constants, "Export the new weights instead");
  }

  /// The modules that own, or whose children own, a parameter that has no constant of its own and
  /// stays as it was. That parameter explains their nameless constants.
  NameSet modules_of_steady_folds() const {
    NameSet bound;
    for (const Binding& binding : graph_.bindings) {
      if (!binding.candidates.empty()) bound.insert(binding.listed.name);
    }
    NameSet modules;
    for (const std::string& in_source : filling_.steady) {
      const std::string name = filling_.alignment.to_graph(in_source);
      if (bound.contains(name)) continue;
      modules.emplace(parent_of(name));
      if (leaf_of(name) == "weight") modules.emplace(parent_of(parent_of(name)));
    }
    return modules;
  }

  Filling& filling_;
  Graph& graph_;
  const Net& net_;
  LibraryModels library_;
};

}  // namespace

void prove_filled(Filling& filling) { Prover(filling).run(); }

void prove_patched(const Graph& graph, const Model& model) {
  Changes changes;
  for (const Binding& binding : graph.bindings) {
    const Tensor* tensor = model.find(graph.prefix + binding.listed.name);
    if (binding.original && tensor != nullptr && amendment_of(*tensor)) changes.add(binding);
  }
  if (!changes.is_under("")) return;
  const LibraryModels library(graph);
  std::vector<const Binding*> constants;
  for (const Binding& binding : graph.bindings) {
    const std::string& module = binding.scope.module;
    // Without a checkpoint, nothing says which constants are other parameters. So suspect those in
    // a changed module, and those vectors in the modules above it that could be its sums or norms.
    const bool is_near = changes.is_in(module) ||
                         (changes.is_under(module) && binding.purpose.duty == Duty::unknown &&
                          squeezed(binding.operand.value.shape()).size() < 2);
    const bool is_parameter =
        binding.is_proven || is_recorded_parameter(graph.file->net, binding) ||
        (!binding.candidates.empty() && binding.purpose.duty != Duty::unknown);
    const bool is_trusted = library.contain(module) && !changes.is_in(module);
    if (is_near && !is_parameter && !is_trusted && !is_fixed(graph, binding) &&
        !changes.cannot_give(binding)) {
      constants.push_back(&binding);
    }
  }
  changes.refuse(constants, "Merge the LoRA into the checkpoint and export that");
}

}  // namespace weightcast::graphs
