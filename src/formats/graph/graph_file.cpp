#include "formats/graph/graph_file.h"

#include <array>
#include <utility>

#include "core/text/text.h"
#include "formats/onnx/onnx.h"
#include "formats/openvino/openvino.h"

namespace weightcast::graphs {

std::span<const GraphFormat> graph_formats() {
  static constexpr auto table = std::to_array<GraphFormat>({
      {"onnx", ".onnx", onnx::recognises, onnx::read, false, 1, {}},
      {"openvino", ".xml", openvino::recognises, openvino::read, true, 0, DType::F16},
  });
  return table;
}

const GraphFormat* graph_format_by_content(std::string_view head) {
  for (const GraphFormat& format : graph_formats()) {
    if (format.recognises(head)) return &format;
  }
  return nullptr;
}

const GraphFormat* graph_format_by_name(std::string_view name_or_extension) {
  const std::string wanted = lowercase(name_or_extension);
  for (const GraphFormat& format : graph_formats()) {
    if (format.name == wanted || format.extension == wanted) return &format;
  }
  return nullptr;
}

PlannedTensor placed(std::string name, const Tensor& tensor, std::size_t file,
                     std::uint64_t offset) {
  return {.name = std::move(name),
          .tensor = tensor,
          .source_type = std::string(tensor.stored_type()),
          .source_bytes = tensor.bytes(),
          .file = file,
          .place = {offset}};
}

}  // namespace weightcast::graphs
