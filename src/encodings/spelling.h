#pragma once

// The three ways in which a file tells ComfyUI that a weight has scales.

#include <cstdint>
#include <string>
#include <vector>

#include "weightcast/model.h"

namespace weightcast::encodings {

enum class Spelling : std::uint8_t {
  none,      ///< The encoding is another program's, and ComfyUI takes its codes for weights.
  marker,    ///< One `scaled_fp8` tensor for a whole model. Every version reads this one.
  metadata,  ///< An entry in `_quantization_metadata`, under which ComfyUI ignores any marker.
  tensor,    ///< A `comfy_quant` tensor beside the weight.
};

Spelling spelling_of(const Encoding& encoding);

bool is_marker(const NamedTensor& entry);

/// The spelling that the model's layers must take instead of the marker, or else `marker`.
Spelling newest_spelling(const Model& model);

/// The same codes and scales without a marker, in the spelling `metadata` or `tensor`.
Encoding respelled(Encoding encoding, Spelling spelling);

/// Tells under which name ComfyUI looks for the marker of each weight in one file.
class MarkerPlaces {
 public:
  explicit MarkerPlaces(const Model& model);

  /// `stored_name` is what the marker has been called so far.
  std::string name_for(const std::string& weight, const std::string& stored_name) const;

  /// Whether the file goes to Load Checkpoint, which takes no marker at the top of the file.
  bool is_checkpoint() const { return is_checkpoint_; }

 private:
  bool is_checkpoint_;
};

/// What is wrong with the way in which an opened file announces its scales. Writing it mends that.
std::vector<std::string> spelling_faults(const Model& model);

}  // namespace weightcast::encodings
