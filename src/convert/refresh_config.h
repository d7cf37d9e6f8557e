#pragma once

// Updates or checks the config, metadata and side files that a conversion can make untrue.

#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// The metadata keys that hold hashes of a safetensors file's data.
std::vector<std::string> data_hash_keys(const Metadata& metadata);

/// Brings the config and the metadata of a model whose values changed in line with its tensors.
void refresh_after_recoding(Model& model);

/// Drops files such as quantize_config.json once the tensors that they describe are all decoded.
void drop_stale_quantization_files(Model& model);

/// Whether the tensor has scales that only ComfyUI and its kin apply.
bool has_comfyui_scales(const NamedTensor& entry);

/// Throws if the model's encodings disagree with its config. transformers and diffusers go by the
/// config, and would load quantized codes that it does not announce as plain weights.
void check_config_explains(const Model& model, bool some_were_decoded);

}  // namespace weightcast
