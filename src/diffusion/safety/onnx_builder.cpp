#include "diffusion/safety/onnx_builder.h"

#include "weightcast/values.h"

namespace weightcast::diffusion {
namespace {

constexpr std::uint64_t f32_type = 1;
constexpr std::uint64_t i64_type = 7;

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string field(std::uint32_t number, std::uint64_t value) {
  return varint(number << 3) + varint(value);
}

std::string field(std::uint32_t number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Each is an attribute's value and its type.
std::string value_fields(int value) {
  return field(3, static_cast<std::uint64_t>(value)) + field(20, 2);
}

std::string value_fields(float value) {
  return varint(2 << 3 | 5).append(text_of(std::as_bytes(std::span(&value, 1)))) + field(20, 1);
}

std::string value_fields(const OnnxBuilder::Integers& values) {
  std::string fields;
  for (const std::int64_t value : values) fields += field(8, static_cast<std::uint64_t>(value));
  return fields + field(20, 7);
}

/// Adds a port to a list, and returns its ValueInfo.
std::string declared(std::vector<Port>& ports, const std::string& name, const Shape& shape) {
  std::vector<Dimension> dimensions;
  std::string fields;
  for (const std::uint64_t size : shape) {
    dimensions.push_back({size});
    fields += field(1, field(1, size));
  }
  ports.push_back({name, "F32", dimensions});
  return field(1, name) + field(2, field(1, field(1, f32_type) + field(2, fields)));
}

}  // namespace

void OnnxBuilder::input(const std::string& name, const Shape& shape) {
  add_to_graph(11, declared(graph_.info.inputs, name, shape));
}

void OnnxBuilder::output(const std::string& name, const std::string& value, const Shape& shape) {
  add_to_graph(1, field(1, value) + field(2, name) + field(4, "Identity"));
  add_to_graph(12, declared(graph_.info.outputs, name, shape));
}

std::string OnnxBuilder::floats(const Tensor& tensor) {
  const std::vector<float> values = to_floats(tensor);
  return constant(f32_type, tensor.shape(), std::as_bytes(std::span(values)));
}

std::string OnnxBuilder::scalar(float value) {
  return constant(f32_type, {}, std::as_bytes(std::span(&value, 1)));
}

std::string OnnxBuilder::integers(const Integers& values) {
  return constant(i64_type, {values.size()}, std::as_bytes(std::span(values)));
}

std::string OnnxBuilder::node(std::string_view op, const std::vector<std::string>& inputs,
                              const Attributes& attributes) {
  std::string name = std::to_string(values_++);
  std::string message = field(2, name) + field(4, op);
  for (const std::string& each : inputs) message += field(1, each);
  for (const auto& [key, value] : attributes) {
    const auto fields = [](const auto& held) { return value_fields(held); };
    message += field(5, field(1, key) + std::visit(fields, value));
  }
  add_to_graph(1, message);
  return name;
}

LoadedGraph OnnxBuilder::finish(const std::filesystem::path& path) {
  constexpr std::uint64_t ir_version = 8;
  constexpr std::uint64_t opset = 17;
  add_to_graph(2, "graph");
  const std::string head = field(1, ir_version) + field(8, field(2, opset)) + varint(7 << 3 | 2) +
                           varint(graph_.graph.size());
  const std::span<const std::byte> bytes = std::as_bytes(std::span(head));
  graph_.graph.insert(graph_.graph.begin(), bytes.begin(), bytes.end());
  graph_.info.format = "onnx";
  graph_.info.path = path;
  return std::move(graph_);
}

std::string OnnxBuilder::constant(std::uint64_t type, const Shape& shape,
                                  std::span<const std::byte> data) {
  std::string name = std::to_string(values_++);
  std::string message = field(2, type) + field(8, name);
  for (const std::uint64_t size : shape) message += field(1, size);
  add_to_graph(5, message + field(9, text_of(data)));
  return name;
}

void OnnxBuilder::add_to_graph(std::uint32_t number, std::string_view message) {
  const std::string bytes = field(number, message);
  const std::span<const std::byte> added = std::as_bytes(std::span(bytes));
  graph_.graph.insert(graph_.graph.end(), added.begin(), added.end());
}

}  // namespace weightcast::diffusion
