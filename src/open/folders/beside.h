#pragma once

// Reads the files around a weight file that describe it: config, tokenizer, scheduler and YAML.

#include <filesystem>

#include "open/opening.h"

namespace weightcast {

/// Gives `stored` the config.json beside `file`, or beside the file that its link leads to, if the
/// config belongs to these weights. The tokenizer and the generation config come with it.
void add_config_beside(const Opening& opening, const std::filesystem::path& file, Model& stored);

/// Gives the UNet in `folder` the scheduler of the pipeline around it, which alone says what the
/// UNet predicts.
void add_scheduler_beside(const Opening& opening, const std::filesystem::path& folder, Model& unet);

/// Applies the prediction in a checkpoint's YAML, which has the checkpoint's name.
Model with_yaml_beside(const Opening& opening, const std::filesystem::path& file, Model checkpoint);

}  // namespace weightcast
