// Finds the tensors of a checkpoint that an exporter folded into other constants. A checkpoint
// often has more than a graph needs, such as a pooler or a head, and a folded tensor looks just as
// unused. The two are told apart by whether the graph runs the module around the tensor.

#include <algorithm>

#include "core/text/pattern.h"
#include "graphs/refill/fill.h"
#include "graphs/refill/samples.h"

namespace weightcast::graphs {
namespace {

/// Up to this many, the elements of a parameter may each be a factor of their own.
constexpr std::uint64_t most_scalars = 16;

bool is_scalar_arithmetic(const Net& net, const Binding& binding) {
  static const Pattern arithmetic("^(Add|Sub(tract)?|Mul(tiply)?|Div(ide)?|Pow(er)?)$");
  return binding.operand.is_float() && binding.operand.value.elements() == 1 &&
         arithmetic.found_in(net.nodes[binding.use.node].op);
}

class FoldCheck {
 public:
  explicit FoldCheck(const Filling& filling) : filling_(filling) {
    const Net& net = filling.graph.file->net;
    for (const Node& node : net.nodes) {
      add_running(filling.alignment.to_source(child_of(scope_of(net, node).module, "node")));
    }
    for (const std::string& name : filling.taken) add_running(name);
    const std::vector<Binding>& bindings = filling.graph.bindings;
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      if (filling.tensors[i]) continue;
      if (bindings[i].original) unexplained_.push_back(&bindings[i]);
      has_scalars_ =
          has_scalars_ || (is_scalar_arithmetic(net, bindings[i]) && is_used_at_root(bindings[i]));
    }
    takes_every_module_ = std::ranges::none_of(filling.leftovers(), [&](const NamedTensor* each) {
      return is_below_root(parent_of(each->name));
    });
  }

  bool is_folded(const NamedTensor& entry, bool is_taken_elsewhere) const {
    const std::string_view module = parent_of(entry.name);
    const auto resembles = [&](const Binding* each) { return may_hold(*each, entry); };
    const bool is_suspect =
        runs(module) ||
        (!is_taken_elsewhere &&
         (runs(parent_of(module)) || is_a_factor(entry) || adds_to_the_blocks(entry))) ||
        std::ranges::any_of(unexplained_, resembles) || is_in_a_kernel(entry);
    return is_suspect && !repeats_a_taken_one(entry);
  }

 private:
  /// Records every module above `name`.
  void add_running(std::string_view name) {
    for (name = parent_of(name); !name.empty() && running_.emplace(name).second;) {
      name = parent_of(name);
    }
  }

  /// Whether the module is inside the model. The root always runs, which says nothing of its
  /// children.
  bool is_below_root(std::string_view module) const {
    const std::string& root = filling_.alignment.in_source;
    return module.starts_with(root) && module.size() > root.size();
  }

  bool runs(std::string_view module) const {
    return is_below_root(module) && running_.contains(module);
  }

  /// Whether the tensor belongs to a numbered block that the graph lacks, or to a part that one
  /// lacks.
  bool adds_to_the_blocks(const NamedTensor& entry) const {
    static const Pattern numbered(R"((^|\.)\d+(\.|$))");
    if (filling_.as_exported(filling_.alignment.to_graph(entry.name)) != nullptr) return false;
    std::string_view absent = parent_of(entry.name);
    while (is_below_root(parent_of(absent)) && !runs(parent_of(absent))) absent = parent_of(absent);
    return is_below_root(absent) &&
           numbered.found_in(absent.substr(filling_.alignment.in_source.size()));
  }

  bool is_near_root(const NamedTensor& entry) const {
    return !is_below_root(parent_of(parent_of(entry.name)));
  }

  bool is_used_at_root(const Binding& constant) const {
    return !is_below_root(
        parent_of(filling_.alignment.to_source(child_of(constant.scope.module, "node"))));
  }

  /// Whether the tensor may be a temperature or a gate of the model itself. An export turns that
  /// into a nameless number, folds it into a matrix or, at its initial value, drops it.
  bool is_a_factor(const NamedTensor& entry) const {
    const std::string_view module = parent_of(entry.name);
    const std::string_view leaf = leaf_of(entry.name);
    const std::uint64_t count = entry.tensor.elements();
    const Model& source = filling_.alignment.source->model;
    const bool is_of_a_layer = source.find(child_of(module, "weight")) != nullptr &&
                               source.find(child_of(module, "bias")) != nullptr;
    if (count == 0 || count > most_scalars || is_of_a_layer ||
        !entry.name.starts_with(filling_.alignment.in_source)) {
      return false;
    }
    // CLIP's logit scale and bias join its two towers, and come with the checkpoint of either.
    const bool joins_towers = leaf == "logit_scale" || leaf == "logit_bias";
    if (joins_towers && filling_.graph.info.role == "text encoder") return false;
    if (has_scalars_ && is_near_root(entry)) return true;
    return !is_below_root(module) && (takes_every_module_ || (count == 1 && !joins_towers));
  }

  bool may_hold(const Binding& constant, const NamedTensor& entry) const {
    if (!entry.name.starts_with(filling_.alignment.in_source)) return false;
    const Shape shape = squeezed(entry.tensor.shape());
    const Shape held = squeezed(constant.operand.value.shape());
    if (shape.size() > 1 && constant.operand.value.elements() == entry.tensor.elements()) {
      return true;
    }
    // The constant may be rows of a top-level table, or a top-level parameter that was broadcast.
    return is_near_root(entry) && is_used_at_root(constant) && !shape.empty() && !held.empty() &&
           std::ranges::count(held, shape.back()) > 0;
  }

  /// A batch norm can vanish without a trace into the convolution beside it.
  bool is_in_a_kernel(const NamedTensor& entry) const {
    const std::string_view module = parent_of(entry.name);
    const bool is_batch_norm =
        filling_.alignment.source->model.find(child_of(module, "running_var")) != nullptr;
    if (!is_batch_norm || !entry.name.starts_with(filling_.alignment.in_source) ||
        is_below_root(parent_of(module))) {
      return false;
    }
    return std::ranges::any_of(filling_.graph.bindings, [&](const Binding& each) {
      return each.purpose.is_layer_weight() &&
             each.operand.value.shape()[each.purpose.axis] == entry.tensor.elements();
    });
  }

  bool repeats_a_taken_one(const NamedTensor& entry) const {
    const Model& source = filling_.alignment.source->model;
    if (entry.tied_to && filling_.taken.contains(*entry.tied_to)) return true;
    const std::vector<Binding>& bindings = filling_.graph.bindings;
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      const std::optional<Tensor>& tensor = filling_.tensors[i];
      if (!tensor) continue;
      const bool is_other_name =
          std::ranges::any_of(bindings[i].candidates, [&](const Parameter& each) {
            return source.find(filling_.alignment.to_source(each.name)) == &entry.tensor;
          });
      const bool is_table = bindings[i].purpose.duty == Duty::table;
      const std::string name = filling_.alignment.to_source(bindings[i].listed.name);
      const bool is_lent = child_of(parent_of(parent_of(name)), leaf_of(name)) == entry.name;
      if ((is_other_name || is_table || is_lent) && look_equal(*tensor, entry.tensor)) return true;
    }
    return false;
  }

  const Filling& filling_;
  std::set<std::string, std::less<>> running_;
  std::vector<const Binding*> unexplained_;
  /// Whether the model itself computes with numbers that are no parameter.
  bool has_scalars_ = false;
  bool takes_every_module_ = false;
};

}  // namespace

std::vector<std::string> folded_away(const Filling& filling,
                                     const std::set<std::string>& taken_elsewhere) {
  const FoldCheck check(filling);
  std::vector<std::string> names;
  for (const NamedTensor* entry : filling.leftovers()) {
    if (check.is_folded(*entry, taken_elsewhere.contains(entry->name))) {
      names.push_back(entry->name);
    }
  }
  return names;
}

}  // namespace weightcast::graphs
