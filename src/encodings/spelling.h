#pragma once

// The three ways in which a file tells ComfyUI that a weight has scales.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/json.h"
#include "weightcast/model.h"

namespace weightcast::encodings {

enum class Spelling : std::uint8_t {
  none,      ///< The encoding is another program's, and ComfyUI takes its codes for weights.
  marker,    ///< One `scaled_fp8` tensor for a whole model. Every version reads this one.
  metadata,  ///< An entry in `_quantization_metadata`, under which ComfyUI ignores any marker.
  tensor,    ///< A `comfy_quant` tensor beside the weight.
};

Spelling spelling_of(const Encoding& encoding);

/// A layer's `comfy_quant` tensor.
Encoding::Part settings_part(const Json& settings);

bool is_marker(const NamedTensor& entry);

/// The newer spelling that the model already uses, which all its layers must then share. Gives
/// `marker` if it uses neither.
Spelling newest_spelling(const Model& model);

/// `encoding` without its marker, described in the spelling `metadata` or `tensor` instead.
Encoding respelled(Encoding encoding, Spelling spelling);

/// Whether the weight is what `--type fp8` and `fp8_scaled` give, in any of ComfyUI's spellings:
/// E4M3 codes under one scale, with no rotation.
bool is_plain_fp8(const Encoding& encoding);

/// Moves the entries of `_quantization_metadata` to `comfy_quant` tensors, in a model of stored
/// tensors. ComfyUI reads metadata only from safetensors.
void move_descriptions_to_tensors(Model& stored);

/// A layer's entry among the `layers` of that metadata, which may name it without the prefix that
/// the file gives it. Null if it has none.
Json description_in(const Json& layers, std::string_view layer);

/// Tells under which name ComfyUI looks for the marker of each weight in one file.
class MarkerPlaces {
 public:
  explicit MarkerPlaces(const Model& model);

  /// `stored_name` is what the marker has been called so far.
  std::string name_for(const std::string& weight, const std::string& stored_name) const;

  /// Whether the file is for ComfyUI's Load Checkpoint, which ignores a marker without a prefix.
  bool is_checkpoint() const { return is_checkpoint_; }

 private:
  bool is_checkpoint_;
};

/// Messages on what is wrong with the way an opened file announces its scales. Writing the model
/// again mends these faults.
std::vector<std::string> spelling_faults(const Model& model);

}  // namespace weightcast::encodings
