#pragma once

// What a graph format offers: its net, and a layout of its files with some weights replaced.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/byte_source.h"
#include "formats/graph/net.h"
#include "weightcast/graph.h"
#include "weightcast/model.h"
#include "weightcast/plan.h"

namespace weightcast::graphs {

/// How a weight is stored.
enum class Form : std::uint8_t {
  plain,  ///< In the type that its consumers take.
  half,   ///< In 16 bits, and cast.
  int8,   ///< Codes with a scale for each output channel.
  int4,   ///< Codes with a scale for each group along a row of an [out, in] matrix.
};

inline constexpr std::uint64_t int4_group = 32;

/// A new weight for some inputs of nodes. What fed those inputs is removed, unless other nodes
/// still need it.
struct NewWeight {
  std::vector<Use> uses;
  std::string name;
  Form form;
  /// The type and shape in which the consuming nodes take the weight.
  DType dtype;
  Shape shape;
  /// For int4, the bytes of [out, groups, 16], with the first of two codes in the low half.
  Tensor data;
  std::optional<Tensor> scales{};
  /// The axis of `shape` along which the output channels lie.
  std::size_t axis = 0;
};

/// A multiplication or addition to put after a node. Exporters drop a multiplication by 1 or an
/// addition of 0, which new weights may need again.
struct Insertion {
  std::size_t node;
  bool is_product;
  std::string name;
  Tensor values;
};

/// Gives the text to write for an entry of metadata or documentation, or nothing to drop it.
using TextFilter =
    std::function<std::optional<std::string>(std::string_view key, std::string_view value)>;

struct Edits {
  std::vector<NewWeight> replacements;
  /// Several insertions after one node are applied in this order.
  std::vector<Insertion> insertions;
  /// Whether an ONNX graph is to have F32 wherever it has F16 or BF16, in its ports too. An IR
  /// needs no such edit, since OpenVINO computes in the type that it is told.
  bool in_f32 = false;
  /// Without a filter, all metadata and documentation are written unchanged.
  TextFilter keep_text{};
};

inline bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

struct GraphLayout {
  /// The files, named without a folder. The data file comes first, and the graph last.
  std::vector<PlannedFile> files;
  std::vector<PlannedTensor> tensors;
  std::vector<PatchedTensor> patched;
  Notes notes;
};

class GraphFile {
 public:
  virtual ~GraphFile() = default;

  /// With `in_one_file`, weights go outside the graph only where the format leaves no choice.
  virtual GraphLayout lay_out(const Edits& edits, const std::string& file_name,
                              bool in_one_file) const = 0;

  Net net;
  /// What the file says about itself. The paths in it are relative to the graph's folder.
  GraphInfo info;
  Metadata metadata;
  /// Weights that are saved with the graph, and cannot be taken out of it.
  std::vector<NamedTensor> unreadable;
};

struct GraphInput {
  SharedBytes bytes;
  std::string file_name;
  /// Opens a file by its path from the graph's folder. Throws if there is none, or it lies outside.
  std::function<SharedBytes(const std::string& name)> beside;
};

struct GraphFormat {
  std::string_view name;
  std::string_view extension;
  bool (*recognises)(std::string_view head);
  std::shared_ptr<GraphFile> (*read)(const GraphInput& input);
  /// Whether 4-bit codes are two's complement, and not offset by 8.
  bool has_signed_int4;
  /// The axis of a MatMul's second operand that must be its output for it to take int4.
  std::size_t int4_axis;
  /// The type of int4 scales. Absent if they must have the type that the MatMul computes in.
  std::optional<DType> int4_scale_type;
};

std::span<const GraphFormat> graph_formats();

/// These give null if there is no such format.
const GraphFormat* graph_format_by_content(std::string_view head);
const GraphFormat* graph_format_by_name(std::string_view name_or_extension);

/// A tensor that is copied as it is to `offset` of a file of the layout.
PlannedTensor placed(std::string name, const Tensor& tensor, std::size_t file,
                     std::uint64_t offset);

}  // namespace weightcast::graphs
