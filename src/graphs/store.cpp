#include "graphs/store.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "graphs/quantize.h"
#include "graphs/refill/proof.h"
#include "graphs/refill/provenance.h"
#include "graphs/refill/samples.h"
#include "transforms/amended.h"
#include "transforms/record.h"
#include "transforms/transpose.h"

namespace weightcast::graphs {
namespace {

/// Below this, the nodes that decode a weight outweigh what it saves.
constexpr std::uint64_t fewest_to_quantize = 1024;

std::optional<Form> form_named(std::string_view text) {
  const std::string name = lowercase(text);
  if (name.empty() || name == "keep") return {};
  if (name == "int8" || name == "int4") return name == "int8" ? Form::int8 : Form::int4;
  const std::optional<DType> dtype = find_dtype(name);
  if (dtype == DType::F16 || dtype == DType::F32) {
    return dtype == DType::F16 ? Form::half : Form::plain;
  }
  fail_choice(text, {"f32", "f16", "int8", "int4"},
              "a graph's weights can be f32, f16, int8 or int4, but not {}", quote(text));
}

/// The model's tensor for the binding, or null if that is still the one read from the graph.
const Tensor* new_tensor(const Graph& graph, const Binding& binding, const Model& model) {
  if (!binding.original) return nullptr;
  const std::string name = graph.prefix + binding.listed.name;
  const Tensor* tensor = model.find(name);
  if (tensor == nullptr) fail<UsageError>("the graph needs its {}", tensor_label(name));
  if (&tensor->source() == &binding.original->source()) return nullptr;
  const Shape shape = binding.shape_as(binding.listed);
  if (squeezed(tensor->shape()) != squeezed(shape)) {
    fail<UnsupportedError>("{} is {}, but the graph takes {}", tensor_label(name),
                           shape_text(tensor->shape()), shape_text(shape));
  }
  return tensor;
}

bool is_matrix(const Operand& operand) { return squeezed(operand.value.shape()).size() > 1; }

/// Makes the 16-bit operands take F32, so that new weights are not rounded on their way into a
/// graph that is being widened.
Graph taking_f32(Graph graph) {
  for (Binding& binding : graph.bindings) {
    if (is_half(binding.operand.dtype)) binding.operand.dtype = DType::F32;
  }
  for (Insertion& each : graph.insertions) {
    if (is_half(each.values.dtype())) {
      each.values = unreadable(DType::F32, each.values.shape(), "the model has its values");
    }
  }
  return graph;
}

class Storer {
 public:
  Storer(const Graph& graph, const Model& model, const GraphTypes& types)
      : graph_(graph), model_(model), types_(types) {}

  GraphLayout run(const Saving& saving) && {
    edits_.in_f32 = saving.in_f32;
    edits_.keep_text = saving.keep_text;
    if (has_new_weights(graph_, model_)) {
      require_refillable(graph_);
      prove_patched(graph_, model_);
    }
    for (const Binding& binding : graph_.bindings) {
      const Tensor* fresh = new_tensor(graph_, binding, model_);
      located(tensor_label(binding.listed.name), [&] { consider(binding, fresh); });
    }
    for (Insertion insertion : graph_.insertions) {
      const Tensor tensor = in_single_elements(model_.at(graph_.prefix + insertion.name));
      insertion.values = cast(tensor.reshaped(insertion.values.shape()), insertion.values.dtype());
      insertion.name = constant_name_for({insertion.name}, *graph_.format);
      edits_.insertions.push_back(std::move(insertion));
    }
    GraphLayout layout = graph_.file->lay_out(edits_, saving.file_name, saving.in_one_file);
    describe(layout.tensors, records_, true);
    for (PlannedTensor& planned : layout.tensors) {
      planned.name.insert(0, graph_.prefix);
      if (!scales_.contains(&planned.tensor.source())) continue;
      planned.source_type.clear();
      planned.source_bytes = 0;
      planned.reason = "scales";
    }
    layout.patched = patches_in(records_);
    if (requantized_ > 0) {
      layout.notes.add(fmt::format("quantized {} as the graph had them; --type f16 would not",
                                   counted(requantized_, "new weight")));
    }
    if (!passed_over_.empty()) {
      layout.notes.add(fmt::format(
          "did not shrink {} that no product, convolution or embedding takes as its weight: {}",
          counted(passed_over_.size(), "constant"),
          quote_some(std::vector(passed_over_.begin(), passed_over_.end()))));
    }
    if (!only_halved_.empty()) {
      layout.notes.add(
          fmt::format("gave f16 to {} of an Einsum or on the left of a product, which have no "
                      "quantized form: {}",
                      counted(only_halved_.size(), "weight"),
                      quote_some(std::vector(only_halved_.begin(), only_halved_.end()))));
    }
    return layout;
  }

 private:
  struct Choice {
    Form form;
    std::string reason{};
  };

  /// The form nearest to `wanted` that the consumer can take.
  Choice feasible(const Binding& binding, Form wanted) const {
    const Operand& operand = binding.operand;
    const Shape& shape = operand.value.shape();
    const std::string& op = graph_.file->net.nodes[binding.use.node].op;
    const Form half = info(operand.dtype).block_bytes > 2 ? Form::half : Form::plain;
    if (wanted == Form::plain || wanted == Form::half) {
      return {wanted == Form::half ? half : wanted};
    }
    if (!binding.purpose.is_layer_weight() || operand.dtype == DType::F64) {
      return {half, "not a layer's weight"};
    }
    if (operand.value.elements() < fewest_to_quantize) return {half, "too small to quantize"};
    if (binding.purpose.duty == Duty::matrix && shape.size() > 2) {
      return {half, "a stack of matrices"};
    }
    if (wanted == Form::int8) return {wanted};
    const std::size_t axis = binding.purpose.axis;
    if (!op.starts_with("MatMul") || axis != graph_.format->int4_axis) {
      return {Form::int8, fmt::format("this {} takes no int4", op)};
    }
    if (shape[1 - axis] % int4_group != 0) return {Form::int8, "its rows are not groups of 32"};
    return {wanted};
  }

  /// Whether the operand is a matrix of an Einsum or on the left of a product, where the runtimes
  /// take no quantized weights. Small ones do not count: they tend to be frequencies, which need
  /// precision.
  bool is_other_factor(const Binding& binding) const {
    const std::string& op = graph_.file->net.nodes[binding.use.node].op;
    const bool is_left = (op == "MatMul" || op == "Gemm") && binding.use.input == 0;
    return (is_left || op == "Einsum") && is_matrix(binding.operand) &&
           binding.operand.value.elements() >= fewest_to_quantize;
  }

  /// What the options ask of an operand, if they apply to it.
  std::optional<Form> wanted_for(const Binding& binding) {
    const std::string& name = binding.listed.name;
    const std::optional<Form> wanted = types_.form_for(graph_.prefix + name);
    if (!wanted || wanted == Form::plain || binding.purpose.is_layer_weight()) return wanted;
    if (is_other_factor(binding)) {
      if (wanted != Form::half) only_halved_.insert(name);
      return wanted;
    }
    const Operand& operand = binding.operand;
    if (binding.original && is_matrix(operand) && operand.form == Form::plain &&
        !is_half(operand.dtype)) {
      passed_over_.insert(name);
    }
    return {};
  }

  void consider(const Binding& binding, const Tensor* fresh) {
    const Operand& operand = binding.operand;
    if (!operand.is_float() || graph_.file->net.nodes[binding.use.node].is_in_function) {
      if (fresh != nullptr) {
        fail<UnsupportedError>("the graph holds it where it cannot be replaced");
      }
      return;
    }
    const std::optional<Form> wanted = wanted_for(binding);
    if (fresh == nullptr && !wanted) return;
    const Choice choice = feasible(binding, wanted.value_or(operand.form));
    const bool keeps_half = operand.form == Form::half && !wanted;
    const DType half = keeps_half ? operand.value.dtype() : DType::F16;
    const bool is_as_stored =
        choice.form == operand.form && (choice.form != Form::half || half == operand.value.dtype());
    if (fresh == nullptr && is_as_stored) return;

    const Tensor& source = fresh != nullptr ? *fresh : operand.value;
    const bool is_turned = fresh != nullptr && binding.listed.is_transposed;
    const std::size_t axis = choice.form >= Form::int8 ? binding.purpose.axis : 0;
    const auto [entry, is_new] = made_.try_emplace(
        {&source.source(), is_turned, operand.value.shape(), operand.dtype, choice.form, axis},
        edits_.replacements.size());
    if (is_new) {
      const Tensor& before = fresh != nullptr ? *fresh : binding.original.value_or(source);
      add(binding, before, fresh != nullptr ? binding.operand_from(source) : source, choice, half);
      requantized_ += !wanted && choice.form >= Form::int8 ? 1 : 0;
    }
    edits_.replacements[entry->second].uses.push_back(binding.use);
  }

  Tensor cast(const Tensor& tensor, DType dtype) const {
    const bool is_ready = tensor.dtype() == dtype && tensor.encoding() == nullptr && !types_.clamp;
    return is_ready ? tensor : recode(tensor, dtype, types_.clamp);
  }

  void add(const Binding& binding, const Tensor& before, const Tensor& value, const Choice& choice,
           DType half) {
    const Form form = choice.form;
    const Operand& operand = binding.operand;
    // A constant that is no known parameter keeps its name, and so must not pass for one later.
    const bool is_known = binding.is_proven || is_recorded_parameter(graph_.file->net, binding);
    const std::string name = is_known ? constant_name_for(binding.listed, *graph_.format)
                             : operand.is_transposed ? operand.name + "::transposed"
                                                     : operand.name;
    NewWeight weight{{}, name, form, operand.dtype, value.shape(), value, {}, binding.purpose.axis};
    const Tensor exact = form == Form::int4 && weight.axis != 0 ? transposed(value) : value;
    std::optional<Quantized> quantized;
    if (form == Form::int8) {
      quantized = to_int8(exact, weight.axis, operand.dtype);
      weight.scales = quantized->scales;
    } else if (form == Form::int4) {
      quantized = to_int4(exact, graph_.format->has_signed_int4, types_.clamp);
      weight.scales =
          recode(quantized->scales, graph_.format->int4_scale_type.value_or(operand.dtype));
    }
    weight.data =
        quantized ? quantized->codes : cast(value, form == Form::half ? half : operand.dtype);
    const bool is_recoded =
        before.stored_type() != weight.data.stored_type() || amendment_of(before);
    records_.push_back(
        {binding.listed.name, before, weight.data, {.reason = choice.reason}, is_recoded});
    if (const std::optional<Amendment> change = amendment_of(exact)) {
      records_.back().patch = {name, decoded(change->original), change->values,
                               quantized ? quantized->values : weight.data};
    }
    if (weight.scales) scales_.insert(&weight.scales->source());
    edits_.replacements.push_back(std::move(weight));
  }

  const Graph& graph_;
  const Model& model_;
  const GraphTypes& types_;
  Edits edits_;
  /// Uses that take the same values in the same way share one constant.
  std::map<std::tuple<const TensorSource*, bool, Shape, DType, Form, std::size_t>, std::size_t>
      made_;
  std::vector<TensorRecord> records_;
  std::set<const TensorSource*> scales_;
  std::uint64_t requantized_ = 0;
  std::set<std::string> passed_over_;
  std::set<std::string> only_halved_;
};

}  // namespace

GraphTypes::GraphTypes(const ConvertOptions& options)
    : clamp(options.clamp), form_(form_named(options.type)) {
  for (const Rule& rule : options.rules) rules_.emplace_back(rule.pattern, form_named(rule.type));
}

std::optional<Form> GraphTypes::form_for(const std::string& name) const {
  for (const auto& [pattern, form] : rules_) {
    if (pattern.found_in(name)) return form;
  }
  return form_;
}

bool has_new_weights(const Graph& graph, const Model& model) {
  return !graph.insertions.empty() || std::ranges::any_of(graph.bindings, [&](const Binding& each) {
    return new_tensor(graph, each, model) != nullptr;
  });
}

void require_refillable(const Graph& graph) {
  const std::string obstacle = obstacle_to_refilling(*graph.file);
  if (obstacle.empty()) return;
  fail<UnsupportedError>(
      "the graph cannot take other weights: {}. Start from the export as it was before it was "
      "quantized or optimized",
      obstacle);
}

bool computes_in_half(const Graph& graph) {
  return std::ranges::any_of(graph.bindings,
                             [](const Binding& each) { return is_half(each.operand.dtype); });
}

GraphLayout lay_out(const Graph& graph, const Model& model, const GraphTypes& types,
                    const Saving& saving) {
  return located(path_label(graph.info.path), [&] {
    return saving.in_f32 ? Storer(taking_f32(graph), model, types).run(saving)
                         : Storer(graph, model, types).run(saving);
  });
}

}  // namespace weightcast::graphs
