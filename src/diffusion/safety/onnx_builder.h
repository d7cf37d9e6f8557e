#pragma once

// Builds an ONNX graph in memory, node by node.

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/onnx/fields.h"
#include "weightcast/graph.h"

namespace weightcast::diffusion {

/// Builds an F32 graph of opset 17. Each method that adds a value returns the value's name.
class OnnxBuilder {
 public:
  using Integers = std::vector<std::int64_t>;
  using Attributes = std::map<std::string, std::variant<int, float, Integers>>;

  void input(const std::string& name, const Shape& shape);
  void output(const std::string& name, const std::string& value, const Shape& shape);

  std::string floats(const Tensor& tensor);
  std::string scalar(float value);
  std::string integers(const Integers& values);

  std::string node(std::string_view op, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {});

  /// `path` is the name by which messages will refer to the graph.
  LoadedGraph finish(const std::filesystem::path& path);

 private:
  std::string constant(DType dtype, const Shape& shape, std::span<const std::byte> data);
  void add_to_graph(const onnx::Field& field);

  LoadedGraph graph_;
  std::size_t values_ = 0;
};

}  // namespace weightcast::diffusion
