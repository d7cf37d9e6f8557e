// Puts new weights into an ONNX graph, and removes the nodes and initializers that they replace.
// New weights go into the outermost graph, where every subgraph sees them.

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "formats/onnx/document.h"
#include "formats/protobuf.h"

namespace weightcast::onnx {
namespace {

using graphs::Form;
using graphs::NewWeight;
using graphs::Use;

constexpr std::string_view microsoft = "com.microsoft";
constexpr std::size_t nbits_bias_input = 5;

/// The first operator sets in which DequantizeLinear takes a scale for each channel.
constexpr std::uint64_t opset_for_f32_scales = 13;
constexpr std::uint64_t opset_for_f16_scales = 19;

Field integer_attribute(std::string_view name, std::uint64_t value) {
  return flat_message(
      of_node::attribute,
      {text_field(of_attribute::name, name), integer_field(of_attribute::integer, value),
       integer_field(of_attribute::type, of_attribute::type_integer)});
}

Field new_node(std::string_view op, const std::vector<std::string>& inputs, std::string_view output,
               std::vector<Field> rest = {}) {
  Field node{.number = of_graph::node, .kind = Kind::node};
  for (const std::string& input : inputs) node.fields.push_back(text_field(of_node::input, input));
  node.fields.push_back(text_field(of_node::output, output));
  node.fields.push_back(text_field(of_node::op, op));
  std::ranges::move(rest, std::back_inserter(node.fields));
  return node;
}

class Editor {
 public:
  Editor(const Document& document, const graphs::Edits& edits)
      : net_(document.net), info_(document.info) {
    std::set<Use> cut;
    for (const NewWeight& replacement : edits.replacements) {
      for (const Use use : replacement.uses) {
        cut.insert(use);
        if (!is_packed_matrix(use)) continue;
        for (std::size_t input = 2; input < nbits_bias_input; ++input) {
          cut.insert({use.node, input});
        }
      }
    }
    unused_ = unused_without(net_, cut);
    for (std::size_t i = 0; i < net_.edges.size(); ++i) {
      if (!unused_.edges.contains(i)) names_.take(net_.edges[i].name);
    }
    for (const NewWeight& replacement : edits.replacements) add(replacement);
    for (const graphs::Insertion& each : edits.insertions) {
      insertions_[each.node].emplace_back(each.is_product ? "Mul" : "Add",
                                          add_initializer(each.name, each.values));
    }
  }

  void apply(Field& model, Notes& notes) {
    Field& graph = *std::ranges::find(model.fields, Kind::graph, &Field::kind);
    edit_graph(graph);
    for (const Field& initializer : initializers_) {
      const std::string_view name = initializer.text(of_tensor::name);
      const graphs::Constant& constant = *initializer.constant;
      if (info_.ir_version < 4 || std::ranges::count(info_.inputs, name, &Port::name) > 0) {
        graph.fields.push_back(
            declaration(of_graph::input, name, constant.type->onnx, constant.shape));
      }
    }
    graph.fields.insert(graph.fields.begin(), decoders_.begin(), decoders_.end());
    graph.fields.insert(graph.fields.end(), initializers_.begin(), initializers_.end());
    if (!uses_microsoft_ || info_.opsets.contains(std::string(microsoft))) return;
    model.fields.push_back(flat_message(of_model::opset, {text_field(of_opset::domain, microsoft),
                                                          integer_field(of_opset::version, 1)}));
    notes.add(fmt::format("added the operator set {}, for MatMulNBits", microsoft));
  }

 private:
  /// The names of a use's new inputs: one value or, for int4, codes and scales.
  struct Feed {
    const NewWeight* replacement;
    std::vector<std::string> names;
  };

  bool is_packed_matrix(Use use) const {
    return net_.nodes[use.node].op == "MatMulNBits" && use.input == 1;
  }

  std::string add_initializer(const std::string& wanted, const Tensor& tensor) {
    const graphs::ElementType& type = graphs::type_named(name_of(tensor.dtype()));
    std::string name = names_.like(wanted);
    Field field{.number = of_graph::initializer,
                .kind = Kind::tensor,
                .constant = std::make_shared<graphs::Constant>(
                    graphs::Constant{&type, tensor.shape(), tensor})};
    for (const std::uint64_t size : tensor.shape()) {
      field.fields.push_back(integer_field(of_tensor::dims, size));
    }
    field.fields.push_back(integer_field(of_tensor::type, type.onnx));
    field.fields.push_back(text_field(of_tensor::name, name));
    initializers_.push_back(std::move(field));
    return name;
  }

  std::string add_decoder(std::string_view op, const std::vector<std::string>& inputs,
                          const std::string& wanted, std::vector<Field> attributes = {}) {
    std::string name = names_.like(wanted);
    decoders_.push_back(new_node(op, inputs, name, std::move(attributes)));
    return name;
  }

  std::string add_cast(const std::string& input, DType dtype, const std::string& wanted) {
    return add_decoder("Cast", {input}, wanted,
                       {integer_attribute("to", graphs::type_named(name_of(dtype)).onnx)});
  }

  /// Raising the operator set would change the meaning of other nodes, so an old one gets by with
  /// a cast and a product.
  std::string add_int8(const NewWeight& weight, const Tensor& scales) {
    const std::string codes = add_initializer(weight.name + "_quantized", weight.data);
    const auto opset = info_.opsets.find("");
    const std::uint64_t needed =
        weight.dtype == DType::F32 ? opset_for_f32_scales : opset_for_f16_scales;
    if (opset != info_.opsets.end() && opset->second >= needed) {
      return add_decoder("DequantizeLinear",
                         {codes, add_initializer(weight.name + "_scale", scales)}, weight.name,
                         {integer_attribute("axis", weight.axis)});
    }
    Shape shape(weight.shape.size(), 1);
    shape[weight.axis] = scales.elements();
    return add_decoder("Mul",
                       {add_cast(codes, weight.dtype, weight.name + "_codes"),
                        add_initializer(weight.name + "_scale", scales.reshaped(shape))},
                       weight.name);
  }

  std::vector<std::string> add_weight(const NewWeight& weight) {
    if (weight.form == Form::half) {
      return {add_cast(add_initializer(weight.name + "_compressed", weight.data), weight.dtype,
                       weight.name)};
    }
    if (!weight.scales) return {add_initializer(weight.name, weight.data)};
    if (weight.form == Form::int8) return {add_int8(weight, *weight.scales)};
    uses_microsoft_ = true;
    // The flat form of the scales is the one that every version of the runtimes takes.
    return {add_initializer(weight.name + "_Q4", weight.data),
            add_initializer(weight.name + "_scales",
                            weight.scales->reshaped({weight.scales->elements()}))};
  }

  void add(const NewWeight& replacement) {
    const Feed feed{&replacement, add_weight(replacement)};
    for (const Use use : replacement.uses) feeds_.emplace(use, feed);
  }

  void edit_graph(Field& graph) {
    std::set<std::string, std::less<>> gone;
    std::vector<Field> kept;
    for (Field& field : graph.fields) {
      if (field.kind == Kind::tensor && unused_.edges.contains(field.index)) {
        gone.insert(net_.edges[field.index].name);
      } else if (field.kind != Kind::node) {
        kept.push_back(std::move(field));
      } else if (unused_.nodes.contains(field.index)) {
        gone.emplace(field.text(of_node::output));
      } else {
        const std::size_t index = field.index;
        edit_node(std::move(field), kept);
        for (const auto& [op, operand] : insertions_[index]) add_after(op, operand, kept);
      }
    }
    std::erase_if(kept, [&](const Field& field) {
      return (field.number == of_graph::input || field.number == of_graph::value_info) &&
             gone.contains(protobuf::Message(field.bytes).bytes(of_value::name));
    });
    graph.fields = std::move(kept);
  }

  void edit_node(Field node, std::vector<Field>& out) {
    std::vector<std::string> inputs;
    const Feed* product = nullptr;
    for (Field& field : node.fields) {
      for (Field& inner : field.fields) {
        if (inner.kind == Kind::graph) edit_graph(inner);
      }
      if (field.number != of_node::input) continue;
      const Use use{node.index, inputs.size()};
      if (const auto found = feeds_.find(use); found != feeds_.end()) {
        field.bytes = found->second.names.front();
        if (found->second.replacement->form == Form::int4 || is_packed_matrix(use)) {
          product = &found->second;
        }
      }
      inputs.push_back(field.bytes);
    }
    if (product == nullptr) return out.push_back(std::move(node));
    add_product(node, inputs, *product, out);
  }

  /// The new node takes over the name of the last one's output, and with it all its consumers.
  void add_after(std::string_view op, const std::string& operand, std::vector<Field>& out) {
    std::string& output =
        std::ranges::find(out.back().fields, of_node::output, &Field::number)->bytes;
    const std::string name = std::exchange(output, names_.like(output));
    out.push_back(new_node(op, {output, operand}, name));
  }

  /// Replaces a MatMul or MatMulNBits with whichever of the two can take the new weight.
  void add_product(const Field& old, const std::vector<std::string>& inputs, const Feed& feed,
                   std::vector<Field>& out) {
    std::vector<Field> rest;
    std::ranges::copy_if(old.fields, std::back_inserter(rest), [](const Field& field) {
      return field.number == of_node::name || field.number == of_node::metadata;
    });
    std::vector<std::string> operands{inputs.front()};
    operands.insert(operands.end(), feed.names.begin(), feed.names.end());
    const NewWeight& weight = *feed.replacement;
    const bool is_packed = weight.form == Form::int4;
    if (is_packed) {
      rest.insert(rest.end(),
                  {text_field(of_node::domain, microsoft), integer_attribute("K", weight.shape[0]),
                   integer_attribute("N", weight.shape[1]), integer_attribute("bits", 4),
                   integer_attribute("block_size", graphs::int4_group)});
    }
    const std::string output(old.text(of_node::output));
    const bool has_bias = inputs.size() > nbits_bias_input && !inputs[nbits_bias_input].empty();
    const std::string unbiased = has_bias ? names_.like(output + "_unbiased") : output;
    out.push_back(new_node(is_packed ? "MatMulNBits" : "MatMul", operands, unbiased, rest));
    if (has_bias) out.push_back(new_node("Add", {unbiased, inputs[nbits_bias_input]}, output));
  }

  const graphs::Net& net_;
  const GraphInfo& info_;
  graphs::Unused unused_;
  graphs::FreshNames names_;
  std::map<Use, Feed> feeds_;
  std::map<std::size_t, std::vector<std::pair<std::string_view, std::string>>> insertions_;
  std::vector<Field> initializers_;
  std::vector<Field> decoders_;
  bool uses_microsoft_ = false;
};

}  // namespace

Field Document::edited(const graphs::Edits& edits, Notes& notes) const {
  Field copy = model;
  if (edits.in_f32) widen(copy);
  if (edits.keep_text) filter_texts(copy, edits.keep_text);
  Editor(*this, edits).apply(copy, notes);
  return copy;
}

}  // namespace weightcast::onnx
