// Checking a graph against the checkpoint that it was exported from.

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"
#include "graphs/refill/fill.h"
#include "graphs/refill/provenance.h"
#include "graphs/refill/samples.h"

namespace weightcast::graphs {
namespace {

/// The relative error that storing a weight in this way can cause.
double rounding_of(const Tensor& tensor, Form form = Form::plain) {
  const DTypeInfo& type = info(tensor.dtype());
  const bool is_coarse =
      tensor.encoding() != nullptr || type.kind == Kind::quantized || type.block_bytes < 2;
  if (form == Form::int8) return 0.03;
  if (form == Form::int4 || is_coarse) return 0.2;
  return type.block_bytes == 2 ? 4e-3 : 1e-6;
}

bool holds_unchanged(const Net& net, const Binding& binding, const Tensor& parameter) {
  const Tensor held = binding.as(binding.listed);
  // The exporter vouches for a recorded parameter, so a sample is enough to confirm the checkpoint.
  const double apart = is_recorded_parameter(net, binding)
                           ? distance(sample_of(held), sample_of(parameter))
                           : distance(held, parameter);
  // Quantization error can hide a small folded factor, which the slope test of `kinship` finds.
  return apart <= rounding_of(held, binding.operand.form) + rounding_of(parameter) &&
         (apart < 0.01 || kinship(held, true, parameter).is_tuned);
}

}  // namespace

const Tensor* Filling::as_exported(const std::string& name) const {
  return exported ? exported->source->model.find(exported->to_source(name)) : nullptr;
}

Filling fill_as_exported(const Graph& graph, const Alignment& exported, const Alignment& alignment,
                         Globs& exclude) {
  Filling before = fill(graph, exported, exclude);
  std::vector<std::size_t> folded;
  for (std::size_t i = 0; i < before.tensors.size(); ++i) {
    Binding& binding = before.graph.bindings[i];
    const std::optional<Tensor>& old = before.tensors[i];
    if (!old) continue;
    binding.is_proven = holds_unchanged(graph.file->net, binding, *old);
    if (!binding.is_proven) folded.push_back(i);
    // The values have settled whether the operand is transposed, so the next fill keeps that.
    for (Parameter& each : binding.candidates) {
      if (each.name == binding.listed.name) each = binding.listed;
    }
  }

  Filling filling = fill(before.graph, alignment, exclude);
  filling.exported = exported;
  const bool has_any_match = std::ranges::any_of(before.graph.bindings, &Binding::is_proven);
  std::set<std::string> changed;
  for (const std::size_t i : folded) {
    std::optional<Tensor>& fresh = filling.tensors[i];
    const std::optional<Tensor>& old = before.tensors[i];
    if (!fresh || !old) continue;
    const Binding& binding = filling.graph.bindings[i];
    const bool is_other_checkpoint =
        !has_any_match || is_recorded_parameter(graph.file->net, binding);
    if (is_other_checkpoint || !are_equal(*old, *fresh)) changed.insert(binding.listed.name);
    fresh.reset();
    filling.kept.insert(i);
  }
  if (!changed.empty()) {
    fail<UnsupportedError>(
        "its values for {} are not those of {}. Either the export folded them with something else, "
        "and the new weights must be exported too, or --exported-from names another checkpoint "
        "than the graph's",
        quote_some(std::vector(changed.begin(), changed.end())),
        path_label(exported.source->model.origin.path));
  }
  for (const NamedTensor* entry : filling.leftovers()) {
    const Tensor* old = filling.as_exported(alignment.to_graph(entry->name));
    if (old != nullptr && are_equal(*old, entry->tensor)) filling.steady.insert(entry->name);
  }
  return filling;
}

}  // namespace weightcast::graphs
