// Adds nodes for the gains and biases that an exporter dropped because they were all 1 or all 0.

#include <algorithm>

#include "core/derived_tensors.h"
#include "graphs/refill/fill.h"

namespace weightcast::graphs {
namespace {

/// A node after which a gain or a bias belongs.
struct Site {
  std::size_t node;
  DType dtype;
  /// For a layer: its output channels, and the axes that follow them.
  std::optional<std::uint64_t> channels{};
  std::size_t later_axes = 0;
};

class Reinstater {
 public:
  explicit Reinstater(Filling& filling) : filling_(filling), net_(filling.graph.file->net) {
    for (std::size_t i = 0; i < net_.nodes.size(); ++i) add_norm(i);
    const std::vector<Binding>& bindings = filling.graph.bindings;
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      if (filling.tensors[i]) {
        add_layer(bindings[i]);
      } else if (bindings[i].operand.is_float()) {
        with_unknown_constant_.insert(bindings[i].use.node);
      }
    }
  }

  void run() {
    // A gain comes before the bias of its norm.
    for (const std::string_view leaf : {"weight", "bias"}) {
      for (const NamedTensor* entry : filling_.leftovers()) {
        if (leaf_of(entry->name) == leaf) reinstate(*entry, leaf == "weight");
      }
    }
  }

 private:
  void add_norm(std::size_t index) {
    const Node& node = net_.nodes[index];
    if (node.op != "MVN" || node.outputs.size() != 1) return;
    const Scope scope = scope_of(net_, node);
    const ElementType* type = net_.edges[node.outputs.front()].type;
    if (scope.function != "layer_norm" || type == nullptr || !type->dtype) return;
    sites_[scope.module].push_back({index, *type->dtype});
  }

  void add_layer(const Binding& binding) {
    if (leaf_of(binding.listed.name) != "weight") return;
    const Shape& shape = binding.operand.value.shape();
    const Purpose& purpose = binding.purpose;
    const std::string module(parent_of(binding.listed.name));
    if (module != binding.scope.module) return;
    Site site{binding.use.node, binding.operand.dtype};
    if (purpose.duty == Duty::vector && sites_.contains(module)) {
      // The norm has kept its gain, so its bias follows that.
      for (Site& norm : sites_[module]) {
        if (feeds(norm.node, site.node)) norm.node = site.node;
      }
    } else if (purpose.duty == Duty::matrix || purpose.duty == Duty::kernel) {
      site.channels = purpose.is_grouped ? shape[0] * shape[1] : shape[purpose.axis];
      if (purpose.duty == Duty::kernel) {
        site.later_axes = shape.size() - (purpose.is_grouped ? 3 : 2);
      }
      sites_[module].push_back(site);
    }
  }

  const std::vector<Use>& uses_after(std::size_t node) const {
    static const std::vector<Use> no_uses;
    const std::vector<std::size_t>& outputs = net_.nodes[node].outputs;
    return outputs.empty() || outputs.front() == none ? no_uses : net_.edges[outputs.front()].uses;
  }

  bool feeds(std::size_t node, std::size_t consumer) const {
    return std::ranges::count(uses_after(node), consumer, &Use::node) > 0;
  }

  /// Whether the tensor can be inserted at the site. An unknown constant at or right after the site
  /// rules that out, since it may have absorbed the old values.
  bool suits(const Site& site, const Tensor& tensor, bool is_product) const {
    if (site.channels && (is_product || tensor.shape() != Shape{*site.channels})) return false;
    if (!site.channels && tensor.shape().size() != 1) return false;
    if (with_unknown_constant_.contains(site.node) || uses_after(site.node).empty()) return false;
    return std::ranges::none_of(uses_after(site.node),
                                [&](Use use) { return with_unknown_constant_.contains(use.node); });
  }

  void reinstate(const NamedTensor& entry, bool is_product) {
    const std::string name = filling_.alignment.to_graph(entry.name);
    const auto sites = sites_.find(std::string(parent_of(name)));
    if (sites == sites_.end() || !std::ranges::all_of(sites->second, [&](const Site& site) {
          return suits(site, entry.tensor, is_product);
        })) {
      return;
    }
    for (const Site& site : sites->second) {
      Shape shape(1 + site.later_axes, 1);
      shape.front() = entry.tensor.elements();
      filling_.graph.insertions.push_back(
          {site.node, is_product, name, unreadable(site.dtype, shape, "the model has its values")});
    }
    filling_.taken.insert(entry.name);
  }

  Filling& filling_;
  const Net& net_;
  std::map<std::string, std::vector<Site>> sites_;
  std::set<std::size_t> with_unknown_constant_;
};

}  // namespace

void reinstate_dropped(Filling& filling) { Reinstater(filling).run(); }

}  // namespace weightcast::graphs
