#pragma once

// ONNX and OpenVINO graphs. One opens as a Model whose tensors are its weights, under PyTorch's
// names where those can be told. Whatever replaces one of these tensors (`with_weights`, a LoRA)
// goes back into the graph when that is saved with `convert` or loaded with `load_graph`.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"
#include "weightcast/notes.h"
#include "weightcast/open.h"

namespace weightcast {

struct Dimension {
  std::optional<std::uint64_t> size{};  ///< Absent if it is dynamic.
  std::string name{};                   ///< Of a dynamic one: "batch", a range "1..8", or empty.
};

/// An input or an output of a graph.
struct Port {
  std::string name;
  /// The name of a `DType`, or one such as "I4", "STRING" or "SEQUENCE".
  std::string type{};
  /// Absent if even the rank is open.
  std::optional<std::vector<Dimension>> shape{};
  /// OpenVINO lets a port have several names.
  std::vector<std::string> aliases{};
  /// Whether the graph has a value for this input.
  bool is_optional = false;
};

/// "F32 [batch, 4, ?, ?]".
std::string to_text(const Port& port);

struct GraphInfo {
  /// The graph's name in an exported folder: "unet", "decoder_model", or "model" for the only one.
  std::string part;
  /// The part's job, for people: "denoiser", "decoder with past". Empty if unknown.
  std::string role;
  std::string format;  ///< "onnx" or "openvino".
  std::filesystem::path path;
  /// The files beside it that hold its weights.
  std::vector<std::filesystem::path> data_files;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::uint64_t ir_version = 0;
  /// The opset version of each domain. The format's own operators are under "".
  std::map<std::string, std::uint64_t> opsets;
  std::string producer;
  /// From the graph, or else from the config.
  std::string transformers_version;
  std::optional<std::string> activations_scale_factor;
  /// The text of the config.json that describes it.
  std::optional<std::string> config;
};

/// A graph, or an exported folder of them.
struct Export {
  std::vector<GraphInfo> graphs;
  /// Such as "text-generation-with-past" and "ORTModelForCausalLM". Empty if nothing shows them.
  std::string task;
  std::string optimum_class;
};

/// Like `open`, but takes the graphs of a folder that also holds other weights, and throws if there
/// is none. `file` picks one graph of a folder, by its path there or by the name of its part; or
/// it is "onnx" or "openvino", for all the graphs of that format.
Model open_graphs(const std::filesystem::path& path, std::string_view file = {},
                  const OpenOptions& options = {}, const Context& context = {});

/// Describes the graphs that a model was read from. The list is empty for any other model.
Export describe_export(const Model& model);

/// The graphs with the parameters of `checkpoint`, which may have any format and either naming of
/// its family. The notes of the result's origin tell what was bound and what was not. Throws
/// `UnsupportedError` if a shape differs, a parameter is missing, or the export may have folded one
/// that changes. Giving the checkpoint that the graphs were `exported_from` can rule out such
/// folding. The graphs keep their own values for the weights that match a glob of `exclude`.
Model with_weights(const Model& graphs, const Model& checkpoint,
                   const std::vector<std::string>& exclude = {}, const Context& context = {},
                   const std::optional<Model>& exported_from = {});

/// Vouches, for `with_weights` and LoRAs, that the export did not fold what matches `globs`: such
/// parameters are stored unchanged, and such constants were computed from no parameter.
Model with_not_folded(Model graphs, const std::vector<std::string>& globs);

/// Whether any weight of the part differs from its file's. If none does, a runtime may as well read
/// the file. `part` may be empty where there is only one graph, here and below.
bool is_refilled(const Model& graphs, std::string_view part = {});

/// A graph in memory, as `convert` would save it.
struct LoadedGraph {
  GraphInfo info;
  /// The ONNX model, or the XML of the IR.
  std::vector<std::byte> graph;
  /// The IR's bin. For ONNX it is empty, unless the model would reach 2 GiB: then it holds the
  /// weights, and the graph knows it as the file `data_name`.
  std::vector<std::byte> data;
  std::string data_name;
  Notes notes;
};

LoadedGraph load_graph(const Model& graphs, std::string_view part = {},
                       const Context& context = {});

}  // namespace weightcast
