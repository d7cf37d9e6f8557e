#pragma once

// Describing a model: its tensors, types and totals and, on request, hashes and statistics.

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/family.h"
#include "weightcast/graph.h"
#include "weightcast/lora.h"
#include "weightcast/model.h"

namespace weightcast {

struct InspectOptions {
  /// Only the tensors whose names start with this.
  std::string prefix{};
  bool hash = false;
  bool stats = false;
};

/// All but the two counts describe the finite values alone, and are NaN if there are none.
struct Stats {
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = min;
  double mean = min;
  double deviation = min;  ///< The population standard deviation.
  std::uint64_t nans = 0;
  std::uint64_t infinities = 0;
};

struct InspectedTensor : NamedTensor {
  /// In hexadecimal, over the contiguous little-endian row-major bytes.
  std::optional<std::string> sha256{};
  /// Absent unless asked for, and for types that weightcast cannot decode.
  std::optional<Stats> stats{};
  /// Whether the tensor has a graph's sub-byte type, and so is listed and hashed as stored.
  bool is_packed = false;
};

struct Tally {
  std::uint64_t tensors = 0;
  std::uint64_t parameters = 0;
  std::uint64_t bytes = 0;

  void add(const Tensor& tensor);
};

struct Inspection {
  Origin origin;
  Metadata metadata;
  std::optional<std::string> config;
  std::vector<Component> components;
  std::vector<Recognised> recognised;
  Export exported;
  std::optional<LoraDescription> lora;
  std::vector<InspectedTensor> tensors;
  /// `total` counts a tensor once for each of its names; `tied` counts only the repeats.
  Tally total;
  Tally tied;
  /// By `Tensor::stored_type`.
  std::map<std::string, Tally> types;
  /// The first of `recognised`, unless that is only a piece of an unknown model.
  std::optional<Recognised> main{};
  /// The folder under ComfyUI's `models` that the file belongs in; empty if none is known.
  std::string comfyui_folder{};
};

/// Describes a model. Weights are read only for hashes and statistics.
Inspection inspect(const Model& model, const InspectOptions& options = {},
                   const Context& context = {});

/// Whether torch.load would run code of the file's choosing on meeting this global: it is neither
/// one that rebuilds plain data nor one that PyTorch allows with weights_only.
bool could_run_code(std::string_view global);

/// The document that `inspect --json` prints.
std::string to_json(const Inspection& inspection);

}  // namespace weightcast
