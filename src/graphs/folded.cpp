// A checkpoint often has more than a graph needs: a pooler, a head, the other half of a VAE. What
// an exporter has folded into another constant looks just the same, and leaving that out would
// give a wrong model. The two are told apart by whether the graph runs the module around them.

#include <algorithm>

#include "graphs/fill.h"
#include "graphs/samples.h"

namespace weightcast::graphs {
namespace {

class Detective {
 public:
  explicit Detective(const Filling& filling) : filling_(filling) {
    const Net& net = filling.graph.file->net;
    for (const Node& node : net.nodes) {
      add_running(filling.alignment.to_source(child_of(scope_of(net, node).module, "node")));
    }
    for (const std::string& name : filling.taken) add_running(name);
    const std::vector<Binding>& bindings = filling.graph.bindings;
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      if (bindings[i].original && !filling.tensors[i]) unexplained_.push_back(&bindings[i]);
    }
  }

  bool is_folded(const NamedTensor& entry, bool is_taken_elsewhere) const {
    const std::string_view module = parent_of(entry.name);
    const auto resembles = [&](const Binding* each) { return may_hold(*each, entry); };
    const bool is_suspect = runs(module) || (!is_taken_elsewhere && runs(parent_of(module))) ||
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

  /// That the model itself runs says nothing about its children.
  bool is_below_root(std::string_view module) const {
    const std::string& root = filling_.alignment.in_source;
    return module.starts_with(root) && module.size() > root.size();
  }

  bool runs(std::string_view module) const {
    return is_below_root(module) && running_.contains(module);
  }

  bool may_hold(const Binding& constant, const NamedTensor& entry) const {
    if (!entry.name.starts_with(filling_.alignment.in_source)) return false;
    const Shape shape = squeezed(entry.tensor.shape());
    const Shape held = squeezed(constant.operand.value.shape());
    if (shape.size() > 1 && constant.operand.value.elements() == entry.tensor.elements()) {
      return true;
    }
    // Rows of one of the model's own tables, or a parameter of its own that was broadcast.
    const bool is_near_root = !is_below_root(parent_of(parent_of(entry.name)));
    const bool is_used_at_root = !is_below_root(
        parent_of(filling_.alignment.to_source(child_of(constant.scope.module, "node"))));
    return is_near_root && is_used_at_root && !shape.empty() && !held.empty() &&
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
};

}  // namespace

std::vector<std::string> folded_away(const Filling& filling,
                                     const std::set<std::string>& taken_elsewhere) {
  const Detective detective(filling);
  std::vector<std::string> names;
  for (const NamedTensor* entry : filling.leftovers()) {
    if (detective.is_folded(*entry, taken_elsewhere.contains(entry->name))) {
      names.push_back(entry->name);
    }
  }
  return names;
}

}  // namespace weightcast::graphs
