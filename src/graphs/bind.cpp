// Works out which PyTorch parameters each constant of a graph may be. Exporters keep only about
// half of the names, and give some of those to other parameters of equal value, so a constant is
// named after the module that consumes it.

#include <algorithm>
#include <map>
#include <set>

#include "core/text/pattern.h"
#include "graphs/graph.h"
#include "graphs/refill/samples.h"
#include "transforms/transpose.h"

namespace weightcast::graphs {
namespace {

constexpr std::string_view transpose_mark = ".T";

bool is_dotted(std::string_view name) { return name.find('.') != std::string_view::npos; }

/// Whether other parameters were multiplied into this constant. A kernel then loses its name,
/// except with Dynamo, which keeps the name but attributes the node to the call that it absorbed.
bool is_folded(const Node& node, const Binding& binding, bool has_name) {
  const std::string& function = binding.scope.function;
  if (function.find("batch_norm") != std::string::npos) return node.op != "BatchNormalization";
  if (node.op.find("Conv") == std::string::npos) return false;
  const bool is_other_call = !function.empty() && function.find("conv") == std::string::npos;
  return is_other_call || (!has_name && !binding.purpose.is_grouped);
}

/// The parameter that a module of the usual kind would have in this place.
std::optional<Parameter> by_module(const Node& node, const Binding& binding, bool has_name) {
  const std::string& function = binding.scope.function;
  const Purpose& purpose = binding.purpose;
  const Operand& operand = binding.operand;
  if (!binding.scope.is_known() || purpose.leaf.empty() || is_literal(binding)) return {};
  if (operand.name.starts_with("Multiply_")) return {};
  Parameter parameter{child_of(binding.scope.module, purpose.leaf)};
  if (purpose.duty == Duty::table && !has_name && function != "embedding") return {};
  if (purpose.duty != Duty::matrix) return parameter;
  if (operand.value.shape().size() != 2) return {};
  // Linear has its weight as [out, in], and GPT-2's Conv1D as [in, out].
  const bool is_conv1d = function == "addmm" || function == "conv1d" ||
                         (node.op == "Gemm" && function.empty() && purpose.axis == 1);
  const bool is_linear =
      function == "linear" || (function.empty() && node.name.find("/Gemm/") == std::string::npos);
  if (!is_conv1d && !is_linear) return {};
  parameter.is_transposed = purpose.axis == (is_conv1d ? 0 : 1);
  return parameter;
}

class Binder {
 public:
  explicit Binder(const Net& net) : net_(net) {
    for (auto& [use, operand] : find_operands(net)) {
      by_node_[use.node].push_back(bindings_.size());
      ++uses_of_root_[operand.root()];
      Purpose purpose = purpose_of(net, use);
      if (purpose.is_layer_weight() && operand.value.shape().size() < 2) purpose = {};
      bindings_.push_back({use, std::move(operand), purpose, scope_of(net, net.nodes[use.node])});
    }
  }

  std::vector<Binding> run() && {
    for (Binding& binding : bindings_) add_candidates(binding);
    for (Binding& binding : bindings_) add_name_from_bias(binding);
    drop_contested();
    for (Binding& binding : bindings_) add_first_call(binding);
    return std::move(bindings_);
  }

 private:
  void add_candidates(Binding& binding) {
    const Node& node = net_.nodes[binding.use.node];
    const Scope& scope = binding.scope;
    const std::optional<Parameter> own = own_name(binding.operand);
    const bool is_weight = binding.operand.is_float() || binding.operand.is_quantized();
    if (!is_weight || binding.purpose.duty == Duty::filler) return;
    if (is_folded(node, binding, own.has_value())) return;

    std::optional<Parameter> usual = by_module(node, binding, own.has_value());
    const bool is_shared = uses_of_root_[binding.operand.root()] > 1;
    const bool may_be_merged = is_shared && scope.exporter == Exporter::dynamo;
    if (own && !usual && may_be_merged && is_dotted(own->name)) {
      usual = {child_of(scope.module, leaf_of(own->name)), own->is_transposed};
    }
    std::vector<Parameter>& candidates = binding.candidates;
    if (usual) candidates.push_back(*usual);
    if (!own) return;
    // Only the model's own parameters have no dot in their names. Folded values have none either.
    if (!is_dotted(own->name) && !scope.module.empty() &&
        !binding.operand.name.starts_with("self.")) {
      return;
    }
    const bool is_inside = scope.module.empty() || own->name.starts_with(scope.module + ".");
    const bool is_sibling = parent_of(own->name) == scope.module && !binding.purpose.leaf.empty();
    if (usual && usual->name == own->name) {
      candidates = {*own};
    } else if (scope.exporter == Exporter::torchscript ||
               (is_inside && !(may_be_merged && is_sibling))) {
      candidates.insert(candidates.begin(), *own);
    } else if (!may_be_merged || binding.purpose.is_layer_weight()) {
      // Equal matrices are tied. Equal vectors may just be the ones that every norm starts with.
      candidates.push_back(*own);
    }
  }

  /// Names a nameless matrix after the bias that is added next. The bias keeps its name, which
  /// shows the module even where the node's name lacks it or cuts it short.
  void add_name_from_bias(Binding& weight) {
    const Exporter exporter = weight.scope.exporter;
    if (weight.purpose.duty != Duty::matrix || weight.operand.value.shape().size() != 2 ||
        weight.operand.is_codes || own_name(weight.operand) ||
        (exporter != Exporter::torchscript && exporter != Exporter::unknown)) {
      return;
    }
    for (const std::size_t index : by_node_[sum_after(net_, weight.use.node)]) {
      const Binding& bias = bindings_[index];
      const std::optional<Parameter> name = own_name(bias.operand);
      // Without scopes to tell otherwise, a shared bias may be that of another layer.
      const bool is_doubtful = exporter == Exporter::unknown &&
                               uses_of_root_[bias.operand.root()] > 1 &&
                               bias.operand.name == net_.edges[bias.operand.root()].name;
      if (!name || leaf_of(name->name) != "bias" || bias.scope.module != weight.scope.module ||
          is_doubtful) {
        continue;
      }
      weight.candidates = {{child_of(parent_of(name->name), "weight"), weight.purpose.axis == 1}};
    }
  }

  /// Drops a name that constants of different values claim: they are pieces of that parameter, or
  /// something else. A constant keeps the name if the file gives it that name.
  void drop_contested() {
    std::map<std::string, std::pair<const Binding*, Parameter>> claims;
    std::set<std::string> contested;
    for (const Binding& binding : bindings_) {
      for (const Parameter& each : binding.candidates) {
        const auto& [first, parameter] =
            claims.try_emplace(each.name, &binding, each).first->second;
        if (first->operand.root() == binding.operand.root()) continue;
        if (!look_equal(first->as(parameter), binding.as(each))) contested.insert(each.name);
      }
    }
    for (Binding& binding : bindings_) {
      const std::optional<Parameter> own = own_name(binding.operand);
      std::erase_if(binding.candidates, [&](const Parameter& each) {
        return contested.contains(each.name) && each != own;
      });
    }
  }

  /// TorchScript names the second call of the module "block" "block_1", which could also be a real
  /// module. So if an earlier call has equal values, its name becomes a candidate too.
  void add_first_call(Binding& binding) {
    if (binding.scope.exporter != Exporter::torchscript || binding.candidates.empty()) return;
    const Parameter name = binding.candidates.front();
    if (own_name(binding.operand)) return;
    for (const Binding& earlier : std::span(bindings_.data(), &binding)) {
      if (earlier.candidates.empty()) continue;
      const Parameter& first = earlier.candidates.front();
      if (first == name || !is_later_call(name.name, first.name) ||
          !look_equal(earlier.as(first), binding.as(name))) {
        continue;
      }
      if (binding.purpose.is_layer_weight()) binding.likeliest = binding.candidates.size();
      binding.candidates.push_back({first.name, name.is_transposed});
      return;
    }
  }

  static bool is_later_call(std::string_view name, std::string_view first) {
    static const Pattern count(R"(^_\d+$)");
    for (; !name.empty() && !first.empty(); name = parent_of(name), first = parent_of(first)) {
      const std::string_view leaf = leaf_of(name);
      if (!leaf.starts_with(leaf_of(first))) return false;
      const std::string_view rest = leaf.substr(leaf_of(first).size());
      if (!rest.empty() && !count.found_in(rest)) return false;
    }
    return name == first;
  }

  const Net& net_;
  std::vector<Binding> bindings_;
  std::map<std::size_t, std::vector<std::size_t>> by_node_;
  std::map<std::size_t, std::size_t> uses_of_root_;
};

}  // namespace

Shape Binding::shape_as(const Parameter& parameter) const {
  const Shape& taken = operand.value.shape();
  if (parameter.is_transposed) return {taken[1], taken[0]};
  Shape shape = operand.is_transposed ? taken : operand.shape;
  if (candidates.empty()) return shape;
  if (purpose.is_grouped && shape == taken) {
    shape[1] *= shape[0];
    shape.erase(shape.begin());
  }
  const bool is_flat = squeezed(shape).size() < 2;
  return purpose.duty == Duty::vector && is_flat ? Shape{operand.value.elements()} : shape;
}

Tensor Binding::as(const Parameter& parameter) const {
  return parameter.is_transposed ? transposed(operand.value)
                                 : operand.value.reshaped(shape_as(parameter));
}

Tensor Binding::operand_from(const Tensor& tensor) const {
  const Shape& taken = operand.value.shape();
  const Tensor plain = in_single_elements(tensor);
  return listed.is_transposed ? transposed(plain.reshaped({taken[1], taken[0]}))
                              : plain.reshaped(taken);
}

std::optional<Parameter> own_name(const Operand& operand) {
  static const Pattern decorated(
      R"(^(self\.)?(.+?)(\.T)?(\._openvino_orig_weight)?(_compressed|_quantized|_Q\d\w*)*(::\d+)?$)");
  static const Pattern made_up(R"(^(val_|[A-Z][A-Za-z]*_|_v_)?\d+$|[^\w.])");
  // ONNX Runtime's model builder gives this name to an [in, out] matrix.
  static const Pattern of_product(R"(^(.+)\.MatMul\.weight$)");
  const auto groups = decorated.groups_in(operand.name);
  if (!groups || made_up.found_in((*groups)[1])) return {};
  Parameter own{std::string((*groups)[1]), operand.is_transposed != !(*groups)[2].empty()};
  if (const auto module = of_product.groups_in(own.name)) {
    own = {child_of(module->front(), "weight"), !own.is_transposed};
  }
  if (own.is_transposed && operand.value.shape().size() != 2) return {};
  return own;
}

bool is_literal(const Binding& binding) {
  const std::string& name = binding.operand.name;
  return binding.scope.exporter == Exporter::torchscript && name.starts_with('/') &&
         name.find("/Constant") != std::string::npos;
}

std::vector<Binding> bind(const Net& net) { return Binder(net).run(); }

std::string constant_name_for(const Parameter& parameter, const GraphFormat& format) {
  return std::string(format.name == "openvino" ? "self." : "")
      .append(parameter.name)
      .append(parameter.is_transposed ? transpose_mark : "");
}

}  // namespace weightcast::graphs
