#pragma once

// What the files around a weight file say about it.

#include <filesystem>

#include "open/opening.h"

namespace weightcast {

/// Gives the tensors as stored the config.json that lies beside them, or beside the file that
/// their link leads to, if it is theirs. The tokenizer and the generation config come with it.
void add_config_beside(const Opening& opening, const std::filesystem::path& file, Model& stored);

/// Gives the UNet in `folder` the scheduler of the pipeline around it, which alone says what the
/// UNet predicts.
void add_scheduler_beside(const Opening& opening, const std::filesystem::path& folder, Model& unet);

/// Applies the prediction in a checkpoint's YAML, which has the checkpoint's name.
Model with_yaml_beside(const Opening& opening, const std::filesystem::path& file, Model checkpoint);

}  // namespace weightcast
