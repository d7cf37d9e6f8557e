#pragma once

// What a model says about itself that a conversion can make untrue.

#include <string>
#include <vector>

#include "weightcast/model.h"

namespace weightcast {

/// The metadata keys that hold hashes of a safetensors file's data.
std::vector<std::string> data_hash_keys(const Metadata& metadata);

/// Brings the config and the metadata of a model whose values changed in line with its tensors.
void refresh_after_recoding(Model& model);

}  // namespace weightcast
