#pragma once

// `Model`: named tensors with their metadata, config, side files and origin.

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "weightcast/metadata.h"
#include "weightcast/notes.h"
#include "weightcast/tensor.h"

namespace weightcast {

struct Graph;

struct NamedTensor {
  std::string name;
  Tensor tensor;
  /// For a tied tensor, the earlier name under which the model holds the same tensor.
  std::optional<std::string> tied_to{};
  /// Whether this is a Linear layer's weight, where the file says so.
  std::optional<bool> is_linear{};
};

/// Where a model was read from.
struct Origin {
  std::filesystem::path path;  ///< What was given to `open`.
  std::string format;
  std::vector<std::filesystem::path> files;
  /// What the reader chose, changed, guessed and left out.
  Notes notes;
  /// The Python classes and functions that a pickle names. None of them was imported or called.
  std::set<std::string> globals;
  /// The container of a checkpoint that the tensors were taken from, such as "state_dict".
  std::string root;
  /// If the model was taken out of a pipeline: that pipeline's family, and the model's name in it.
  std::string pipeline;
  std::string component;
  /// The stored shape of each tensor whose true shape the file records separately.
  std::map<std::string, Shape> stored_shapes;
  /// Whether the tensors are as stored, with scales apart and in their framework's orientation.
  bool is_raw = false;
  /// Whether the tensors are the moving average that a checkpoint kept of its weights.
  bool is_ema = false;
  /// The ONNX or OpenVINO graphs whose weights the tensors are; see graph.h.
  std::vector<std::shared_ptr<const Graph>> graphs;
};

/// One model of a pipeline, such as "unet". Its tensors' names start with "unet/".
struct Component {
  std::string name;
  Metadata metadata;
  std::optional<std::string> config;
};

/// A file that travels with a model folder: a tokenizer, a scheduler's settings.
struct SideFile {
  std::filesystem::path path;  ///< Relative to the folder.
  Tensor bytes;
};

/// An ordered set of named tensors, with metadata and a config. Copying it copies no weights.
class Model {
 public:
  Metadata metadata;
  /// The text of the model's config.json.
  std::optional<std::string> config;
  /// Empty unless the model is a pipeline of several.
  std::vector<Component> components;
  std::vector<SideFile> side_files;
  Origin origin;

  /// Appends a tensor; a repeated name throws `FormatError`. Adding one handle under several names
  /// ties them.
  void add(std::string name, Tensor tensor);
  void add(NamedTensor entry);

  const std::vector<NamedTensor>& tensors() const { return tensors_; }

  /// The tensor of that name, or null.
  const Tensor* find(const std::string& name) const;

  /// The tensor of that name; throws `UsageError` if there is none.
  const Tensor& at(const std::string& name) const;

  /// Everything but the tensors: the starting point of a transform.
  Model without_tensors() const;

 private:
  std::vector<NamedTensor> tensors_;
  std::unordered_map<std::string, std::size_t> by_name_;
  std::unordered_map<const TensorSource*, std::size_t> by_source_;
};

}  // namespace weightcast
