#include "graphs/listing.h"

#include <algorithm>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"

namespace weightcast::graphs {
namespace {

/// Constants up to this size are taken for shapes and indices, unless they are floats.
constexpr std::uint64_t longest_argument = 64;

/// ONNX's norms take their gain as it is, so it keeps a parameter's name unless the model computed
/// it, as in 1 + weight, or has none.
bool is_computed_gain(const Net& net, const Binding& binding) {
  const std::string& name = binding.operand.name;
  return net.nodes[binding.use.node].op.ends_with("Normalization") &&
         binding.purpose.leaf == "weight" && !binding.scope.module.empty() &&
         (name.starts_with('/') || name.find('.') == std::string::npos);
}

class Lister {
 public:
  explicit Lister(Graph& graph) : graph_(graph), net_(graph.file->net) {
    graph.bindings = bind(net_);
    for (Binding& binding : graph.bindings) {
      if (is_computed_gain(net_, binding)) binding.candidates.clear();
      if (binding.candidates.empty()) continue;
      const std::string& name = binding.candidates[binding.likeliest].name;
      names_.take(name);
      has_parameters_ = has_parameters_ || name.find('.') != std::string::npos;
    }
  }

  Model run() && {
    std::set<std::size_t> accounted;
    for (Binding& binding : graph_.bindings) {
      const Operand& operand = binding.operand;
      // Codes whose scale was not found are listed further down, as they are stored.
      if (operand.is_codes) continue;
      accounted.insert(operand.parts.begin(), operand.parts.end());
      if (!binding.candidates.empty()) {
        add(binding, binding.candidates[binding.likeliest]);
      } else if (binding.purpose.duty != Duty::filler && is_weight(operand.root())) {
        add(binding, {name_for(operand.root(), operand.name), operand.is_transposed});
      }
    }
    for (std::size_t edge = 0; edge < net_.edges.size(); ++edge) {
      if (accounted.contains(edge) || !is_weight(edge)) continue;
      model_.add(name_for(edge, net_.edges[edge].name), net_.constant(edge).values());
    }
    add_notes();
    return std::move(model_);
  }

 private:
  bool is_weight(std::size_t index) const {
    const Edge& edge = net_.edges[index];
    if (!edge.constant || edge.constant->type->bits == 0) return false;
    const Tensor values = edge.constant->values();
    const bool is_float = info(values.dtype()).kind == Kind::floating;
    if (!has_parameters_) {
      return edge.is_top_level || values.elements() > (is_float ? 1 : longest_argument);
    }
    const bool is_codes = edge.constant->type->bits <= 8 && values.dtype() != DType::BOOL;
    return is_float ? values.elements() > 1 : is_codes && values.elements() > longest_argument;
  }

  const std::string& name_for(std::size_t edge, const std::string& stored) {
    const auto [entry, is_new] = stored_names_.try_emplace(edge);
    if (!is_new) return entry->second;
    // A constant can have a parameter's name and yet not its values, once a norm is folded in.
    const bool is_misleading =
        has_parameters_ && (stored.ends_with(".weight") || stored.ends_with(".bias"));
    entry->second = names_.like(is_misleading ? stored + "::stored" : stored);
    unnamed_.push_back(entry->second);
    return entry->second;
  }

  void add(Binding& binding, const Parameter& parameter) {
    binding.listed = parameter;
    if (model_.find(parameter.name) == nullptr) {
      turned_ += parameter.is_transposed != binding.operand.is_transposed ? 1 : 0;
      model_.add(parameter.name, tensor_for(binding));
    }
    binding.original = model_.at(parameter.name);
  }

  Tensor tensor_for(const Binding& binding) const {
    const Operand& operand = binding.operand;
    Tensor tensor = binding.as(binding.listed);
    if (operand.is_quantized()) {
      Encoding encoding{operand.form == Form::int4 ? "INT4" : "INT8", {}, false};
      const ElementType& codes = *net_.constant(operand.root()).type;
      if (codes.name.find('F') != std::string_view::npos) encoding.name = codes.name;
      for (const std::size_t part : operand.parts) {
        encoding.parts.push_back({net_.edges[part].name, net_.constant(part).stored});
      }
      return encodings::encoded(tensor, std::move(encoding));
    }
    // Equal vectors that the exporter merged were never tied, so each gets a source of its own.
    if (binding.purpose.is_layer_weight()) return tensor;
    return reinterpreted(tensor, tensor.dtype(), tensor.shape());
  }

  void add_notes() {
    Notes& notes = model_.origin.notes;
    if (turned_ > 0) {
      notes.add(fmt::format("read {} transposed, as PyTorch has them", counted(turned_, "weight")),
                Notes::Kind::listing);
    }
    if (has_parameters_ && !unnamed_.empty()) {
      notes.add(fmt::format("found no PyTorch name for {}: {}",
                            counted(unnamed_.size(), "constant"), quote_some(unnamed_)),
                Notes::Kind::listing);
    }
  }

  Graph& graph_;
  const Net& net_;
  Model model_;
  FreshNames names_;
  std::map<std::size_t, std::string> stored_names_;
  std::vector<std::string> unnamed_;
  std::uint64_t turned_ = 0;
  bool has_parameters_ = false;
};

}  // namespace

Model stored_constants(const Graph& graph) {
  Model model;
  FreshNames names;
  for (const Edge& edge : graph.file->net.edges) {
    if (edge.constant && edge.is_top_level) {
      model.add(names.like(edge.name), edge.constant->values());
    }
  }
  return model;
}

Model list_weights(Graph& graph) { return Lister(graph).run(); }

}  // namespace weightcast::graphs
