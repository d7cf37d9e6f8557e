#pragma once

// What a model says about itself that a conversion can make untrue.

#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// The metadata keys that hold hashes of a safetensors file's data.
std::vector<std::string> data_hash_keys(const Metadata& metadata);

/// Brings the config and the metadata of a model whose values changed in line with its tensors.
void refresh_after_recoding(Model& model);

/// Some tools keep their settings in a file of their own, which must not outlive the codes.
void drop_stale_quantization_files(Model& model);

/// transformers and diffusers go by a folder's config, and take codes that it does not announce for
/// weights. Throws if the model's encodings no longer agree with it.
void check_config_explains(const Model& model, bool some_were_decoded);

}  // namespace weightcast
