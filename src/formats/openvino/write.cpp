// Lays out an OpenVINO IR with new weights. Constants share ranges of the bin, so none is patched
// in place: the bin is laid out anew.

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"
#include "formats/openvino/document.h"

namespace weightcast::openvino {
namespace {

using graphs::ElementType;
using graphs::Form;
using graphs::NewWeight;
using graphs::Use;

std::uint64_t alignment_for(std::uint64_t bytes) { return bytes >= 64 ? 64 : 8; }

const ElementType& type_of(DType dtype) { return graphs::type_named(name_of(dtype)); }

template <typename T>
void set(pugi::xml_node element, const char* name, const T& value) {
  pugi::xml_attribute attribute = element.attribute(name);
  if (attribute.empty()) attribute = element.append_attribute(name);
  attribute.set_value(fmt::to_string(value).c_str());
}

/// A new layer's output.
struct Output {
  const ElementType* type;
  Shape shape;
  std::uint64_t layer = 0;
  std::uint64_t port = 0;
  /// An existing port whose dimensions, which may be dynamic, are copied in place of `shape`.
  pugi::xml_node like{};
};

class Bin {
 public:
  /// Gives the tensor a place in the bin. Tensors with one source share their place.
  std::uint64_t offset_of(const std::string& name, const Tensor& tensor) {
    const auto [entry, is_new] =
        offsets_.try_emplace(&tensor.source(), round_up(bytes_, alignment_for(tensor.bytes())));
    if (is_new) {
      tensors_.push_back(graphs::placed(name, tensor, 0, entry->second));
      bytes_ = checked_add(entry->second, tensor.bytes());
    }
    return entry->second;
  }

  std::uint64_t bytes() const { return bytes_; }
  const std::vector<PlannedTensor>& tensors() const { return tensors_; }

 private:
  std::map<const TensorSource*, std::uint64_t> offsets_;
  std::vector<PlannedTensor> tensors_;
  std::uint64_t bytes_ = 0;
};

/// Adds layers to one body, in the patterns that OpenVINO's plugins know as compressed weights.
class BodyEditor {
 public:
  BodyEditor(pugi::xml_node body, Bin& bin, graphs::FreshNames& names)
      : layers_(body.child("layers")), edges_(body.child("edges")), bin_(bin), names_(names) {
    for (const pugi::xml_node layer : layers_.children("layer")) {
      next_id_ = std::max(next_id_, number_at(layer, "id") + 1);
    }
    for (const pugi::xml_node edge : edges_.children("edge")) {
      edges_into_[number_at(edge, "to-layer")].push_back(edge);
      edges_from_[number_at(edge, "from-layer")].push_back(edge);
    }
  }

  void remove(pugi::xml_node layer) {
    for (const pugi::xml_node edge : edges_into_[number_at(layer, "id")]) edges_.remove_child(edge);
    layers_.remove_child(layer);
  }

  void feed(pugi::xml_node layer, std::size_t input, const NewWeight& weight) {
    auto made = weights_.find(&weight);
    if (made == weights_.end()) made = weights_.emplace(&weight, add_weight(weight)).first;
    const auto ports = layer.child("input").children("port");
    const pugi::xml_node port = *std::next(ports.begin(), static_cast<std::ptrdiff_t>(input));
    for (const pugi::xml_node edge : edges_into_[number_at(layer, "id")]) {
      if (number_at(edge, "to-port") != number_at(port, "id")) continue;
      set(edge, "from-layer", made->second.layer);
      set(edge, "from-port", made->second.port);
    }
  }

  /// The new layers take over the consumers of the layer's output, and its names.
  void add_after(pugi::xml_node layer, const std::vector<const graphs::Insertion*>& insertions) {
    pugi::xml_node port = layer.child("output").child("port");
    Output last{&type_of(insertions.front()->values.dtype()),
                {},
                number_at(layer, "id"),
                number_at(port, "id"),
                port};
    const std::vector<pugi::xml_node>& consumers = edges_from_[last.layer];
    for (const graphs::Insertion* each : insertions) {
      const std::vector inputs{last, add_constant(each->name, each->values)};
      const char* op = each->is_product ? "Multiply" : "Add";
      const std::string name = fmt::format("{}/{}", layer.attribute("name").value(), op);
      set(add_layer(op, name, inputs, last), "auto_broadcast", "numpy");
    }
    for (const pugi::xml_node edge : consumers) {
      set(edge, "from-layer", last.layer);
      set(edge, "from-port", last.port);
    }
    layers_.last_child().child("output").child("port").append_copy(port.attribute("names"));
    port.remove_attribute("names");
  }

 private:
  static void add_port(pugi::xml_node side, std::uint64_t id, const Output& value) {
    pugi::xml_node port = side.append_child("port");
    set(port, "id", id);
    std::string precision(value.type->name);
    if (precision.starts_with('F')) precision.insert(1, "P");
    set(port, "precision", precision);
    for (const pugi::xml_node size : value.like.children("dim")) port.append_copy(size);
    for (const std::uint64_t size : value.shape) {
      port.append_child("dim").text().set(std::to_string(size).c_str());
    }
  }

  /// Completes `output`, and returns the layer's <data>.
  pugi::xml_node add_layer(const char* op, const std::string& name,
                           const std::vector<Output>& inputs, Output& output) {
    output.layer = next_id_++;
    output.port = inputs.size();
    pugi::xml_node layer = layers_.append_child("layer");
    set(layer, "id", output.layer);
    set(layer, "name", names_.like(name));
    set(layer, "type", op);
    set(layer, "version", "opset1");
    const pugi::xml_node data = layer.append_child("data");
    if (!inputs.empty()) layer.append_child("input");
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      add_port(layer.child("input"), i, inputs[i]);
      const pugi::xml_node edge = edges_.append_child("edge");
      set(edge, "from-layer", inputs[i].layer);
      set(edge, "from-port", inputs[i].port);
      set(edge, "to-layer", output.layer);
      set(edge, "to-port", i);
    }
    add_port(layer.append_child("output"), output.port, output);
    return data;
  }

  Output add_constant(const std::string& name, const Tensor& tensor, Output output) {
    const pugi::xml_node data = add_layer("Const", name, {}, output);
    set(data, "element_type", output.type->openvino);
    set(data, "shape", fmt::join(output.shape, ", "));
    set(data, "offset", bin_.offset_of(name, tensor));
    set(data, "size", tensor.bytes());
    return output;
  }

  Output add_constant(const std::string& name, const Tensor& tensor) {
    return add_constant(name, tensor, {&type_of(tensor.dtype()), tensor.shape()});
  }

  Output add_convert(const std::string& name, const Output& input, DType dtype,
                     bool is_decompression = false) {
    Output output{&type_of(dtype), input.shape};
    if (output.type == input.type) return input;
    const pugi::xml_node data = add_layer("Convert", name, {input}, output);
    set(data, "destination_type", output.type->openvino);
    if (is_decompression) {
      const pugi::xml_node mark =
          data.parent().insert_child_after("rt_info", data).append_child("attribute");
      set(mark, "name", "decompression");
      set(mark, "version", 0);
    }
    return output;
  }

  Output add_reshape(const std::string& name, const Output& input, const Shape& shape) {
    const auto bytes = std::as_bytes(std::span(shape));
    const Tensor extents =
        Tensor::from_bytes(DType::I64, {shape.size()}, {bytes.begin(), bytes.end()});
    Output output{input.type, shape};
    set(add_layer("Reshape", name + "/reshape", {input, add_constant(name + "/shape", extents)},
                  output),
        "special_zero", "false");
    return output;
  }

  Output add_quantized(const NewWeight& weight, const Tensor& scales) {
    const bool is_grouped = weight.form == Form::int4;
    const std::string& name = weight.name;
    Output codes{&graphs::type_named(is_grouped ? "I4" : "I8"), weight.shape};
    Shape scales_shape(weight.shape.size(), 1);
    scales_shape[weight.axis] = weight.shape[weight.axis];
    if (is_grouped) {
      codes.shape = {weight.shape[0], weight.shape[1] / graphs::int4_group, graphs::int4_group};
      scales_shape = {codes.shape[0], codes.shape[1], 1};
    }
    Output values{&type_of(scales.dtype()), codes.shape};
    const Output converted =
        add_convert(name + "/codes", add_constant(name, weight.data, codes), scales.dtype());
    const Output factors = add_constant(name + "/scale", scales.reshaped(scales_shape));
    set(add_layer("Multiply", name + "/fq_weights", {converted, factors}, values), "auto_broadcast",
        "numpy");
    if (is_grouped) values = add_reshape(name, values, weight.shape);
    return add_convert(name + "/convert", values, weight.dtype);
  }

  Output add_weight(const NewWeight& weight) {
    if (weight.scales) return add_quantized(weight, *weight.scales);
    if (weight.form == Form::plain) return add_constant(weight.name, weight.data);
    return add_convert(weight.name, add_constant(weight.name + "_compressed", weight.data),
                       weight.dtype, true);
  }

  pugi::xml_node layers_;
  pugi::xml_node edges_;
  Bin& bin_;
  graphs::FreshNames& names_;
  std::uint64_t next_id_ = 0;
  std::map<std::uint64_t, std::vector<pugi::xml_node>> edges_into_;
  std::map<std::uint64_t, std::vector<pugi::xml_node>> edges_from_;
  std::map<const NewWeight*, Output> weights_;
};

class Editor {
 public:
  Editor(const Document& document, const graphs::Edits& edits)
      : document_(document), net_(document.net) {
    std::set<Use> cut;
    for (const NewWeight& replacement : edits.replacements) {
      for (const Use use : replacement.uses) {
        cut.insert(use);
        feeds_[use] = &replacement;
      }
    }
    for (const graphs::Insertion& each : edits.insertions) insertions_[each.node].push_back(&each);
    unused_ = unused_without(net_, cut);
    for (std::size_t i = 0; i < net_.nodes.size(); ++i) {
      if (!unused_.nodes.contains(i)) names_.take(net_.nodes[i].name);
    }
  }

  void edit(pugi::xml_node body) {
    BodyEditor editor(body, bin, names_);
    const auto children = body.child("layers").children("layer");
    for (const pugi::xml_node layer :
         std::vector<pugi::xml_node>(children.begin(), children.end())) {
      const std::size_t index = next_node_++;
      if (unused_.nodes.contains(index)) {
        editor.remove(layer);
        continue;
      }
      if (has_range(layer.child("data"))) move_range(layer.child("data"), net_.nodes[index]);
      for (std::size_t input = 0; input < net_.nodes[index].inputs.size(); ++input) {
        const auto found = feeds_.find({index, input});
        if (found != feeds_.end()) editor.feed(layer, input, *found->second);
      }
      if (insertions_.contains(index)) editor.add_after(layer, insertions_[index]);
    }
  }

  Bin bin;

 private:
  void move_range(pugi::xml_node data, const graphs::Node& node) {
    const std::uint64_t offset = number_at(data, "offset");
    const std::uint64_t size = number_at(data, "size");
    const graphs::Edge* edge = node.outputs.empty() ? nullptr : &net_.edges[node.outputs.front()];
    const Tensor tensor = edge != nullptr && edge->constant
                              ? edge->constant->stored
                              : stored_tensor(DType::U8, {size}, document_.bin, offset);
    const Tensor& first = ranges_.try_emplace({offset, size}, tensor).first->second;
    set(data, "offset", bin.offset_of(node.name, first));
  }

  const Document& document_;
  const graphs::Net& net_;
  graphs::Unused unused_;
  graphs::FreshNames names_;
  std::map<Use, const NewWeight*> feeds_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Tensor> ranges_;
  std::map<std::size_t, std::vector<const graphs::Insertion*>> insertions_;
  std::size_t next_node_ = 0;
};

}  // namespace

graphs::GraphLayout Document::lay_out(const graphs::Edits& edits, const std::string& file_name,
                                      bool /*in_one_file*/) const {
  if (bin_name_for(file_name) == file_name) {
    fail<UsageError>("{} is the name of an IR's weights; give that of its XML", quote(file_name));
  }
  pugi::xml_document result;
  result.reset(xml);
  Editor editor(*this, edits);
  for (const pugi::xml_node body : bodies_of(result)) editor.edit(body);
  if (edits.keep_text) filter_metadata(result.child("net"), edits.keep_text);

  std::ostringstream text;
  result.save(text);
  const Tensor graph = byte_tensor(text.view());
  return {.files = {{path_from_text(bin_name_for(file_name)), editor.bin.bytes(), {}},
                    {path_from_text(file_name), graph.bytes(), {{0, graph}}}},
          .tensors = editor.bin.tensors()};
}

}  // namespace weightcast::openvino
