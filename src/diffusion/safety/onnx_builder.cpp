#include "diffusion/safety/onnx_builder.h"

#include "weightcast/values.h"

namespace weightcast::diffusion {
namespace {

using namespace onnx;

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::uint64_t number_of(DType dtype) { return graphs::type_named(name_of(dtype)).onnx; }

/// Each overload gives the protobuf fields for an attribute's value and its type.
std::vector<Field> value_fields(int value) {
  return {integer_field(of_attribute::integer, static_cast<std::uint64_t>(value)),
          integer_field(of_attribute::type, of_attribute::type_integer)};
}

std::vector<Field> value_fields(float value) {
  Field real = text_field(of_attribute::real, text_of(std::as_bytes(std::span(&value, 1))));
  real.wire = Wire::fixed32;
  return {real, integer_field(of_attribute::type, of_attribute::type_real)};
}

std::vector<Field> value_fields(const OnnxBuilder::Integers& values) {
  std::vector<Field> fields{integer_field(of_attribute::type, of_attribute::type_integers)};
  for (const std::int64_t value : values) {
    fields.push_back(integer_field(of_attribute::integers, static_cast<std::uint64_t>(value)));
  }
  return fields;
}

Port port_of(const std::string& name, const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const std::uint64_t size : shape) dimensions.push_back({size});
  return {name, "F32", dimensions};
}

}  // namespace

void OnnxBuilder::input(const std::string& name, const Shape& shape) {
  graph_.info.inputs.push_back(port_of(name, shape));
  add_to_graph(declaration(of_graph::input, name, number_of(DType::F32), shape));
}

void OnnxBuilder::output(const std::string& name, const std::string& value, const Shape& shape) {
  graph_.info.outputs.push_back(port_of(name, shape));
  add_to_graph(flat_message(of_graph::node,
                            {text_field(of_node::input, value), text_field(of_node::output, name),
                             text_field(of_node::op, "Identity")}));
  add_to_graph(declaration(of_graph::output, name, number_of(DType::F32), shape));
}

std::string OnnxBuilder::floats(const Tensor& tensor) {
  const std::vector<float> values = to_floats(tensor);
  return constant(DType::F32, tensor.shape(), std::as_bytes(std::span(values)));
}

std::string OnnxBuilder::scalar(float value) {
  return constant(DType::F32, {}, std::as_bytes(std::span(&value, 1)));
}

std::string OnnxBuilder::integers(const Integers& values) {
  return constant(DType::I64, {values.size()}, std::as_bytes(std::span(values)));
}

std::string OnnxBuilder::node(std::string_view op, const std::vector<std::string>& inputs,
                              const Attributes& attributes) {
  std::string name = std::to_string(values_++);
  std::vector<Field> fields{text_field(of_node::output, name), text_field(of_node::op, op)};
  for (const std::string& each : inputs) fields.push_back(text_field(of_node::input, each));
  for (const auto& [key, value] : attributes) {
    std::vector<Field> attribute =
        std::visit([](const auto& held) { return value_fields(held); }, value);
    attribute.push_back(text_field(of_attribute::name, key));
    fields.push_back(flat_message(of_node::attribute, attribute));
  }
  add_to_graph(flat_message(of_graph::node, fields));
  return name;
}

LoadedGraph OnnxBuilder::finish(const std::filesystem::path& path) {
  constexpr std::uint64_t ir_version = 8;
  constexpr std::uint64_t opset = 17;
  add_to_graph(text_field(of_graph::name, "graph"));
  std::string head;
  append_field(head, integer_field(of_model::ir_version, ir_version));
  append_field(head, flat_message(of_model::opset, {integer_field(of_opset::version, opset)}));
  append_head(head, of_model::graph, Wire::delimited, graph_.graph.size());
  const std::span<const std::byte> bytes = std::as_bytes(std::span(head));
  graph_.graph.insert(graph_.graph.begin(), bytes.begin(), bytes.end());
  graph_.info.format = "onnx";
  graph_.info.path = path;
  return std::move(graph_);
}

std::string OnnxBuilder::constant(DType dtype, const Shape& shape,
                                  std::span<const std::byte> data) {
  std::string name = std::to_string(values_++);
  std::vector<Field> fields{integer_field(of_tensor::type, number_of(dtype)),
                            text_field(of_tensor::name, name)};
  for (const std::uint64_t size : shape) fields.push_back(integer_field(of_tensor::dims, size));
  fields.push_back(text_field(of_tensor::raw, text_of(data)));
  add_to_graph(flat_message(of_graph::initializer, fields));
  return name;
}

void OnnxBuilder::add_to_graph(const Field& field) {
  std::string bytes;
  append_field(bytes, field);
  const std::span<const std::byte> added = std::as_bytes(std::span(bytes));
  graph_.graph.insert(graph_.graph.end(), added.begin(), added.end());
}

}  // namespace weightcast::diffusion
