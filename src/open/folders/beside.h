#pragma once

// Reads the files around a weight file that describe it: config, tokenizer, scheduler and YAML.

#include <filesystem>
#include <optional>
#include <vector>

#include "open/opening.h"

namespace weightcast {

/// Gives `stored` the config.json beside `file`, or beside the file that its link leads to, if the
/// config belongs to these weights. The tokenizer and the generation config come with it.
void add_config_beside(const Opening& opening, const std::filesystem::path& file, Model& stored);

/// The scheduler's config in the pipeline around `folder`, if that is a UNet's folder.
std::optional<std::filesystem::path> scheduler_beside(const io::Files& files,
                                                      const std::filesystem::path& folder);

/// The YAML files that have the name of a checkpoint at one of these places.
std::vector<std::filesystem::path> yamls_beside(const io::Files& files,
                                                const std::vector<std::filesystem::path>& places);

/// Gives the UNet in `folder` the scheduler of the pipeline around it, which alone says what the
/// UNet predicts.
void add_scheduler_beside(const Opening& opening, const std::filesystem::path& folder, Model& unet);

/// Applies the prediction in a checkpoint's YAML, which has the checkpoint's name.
Model with_yaml_beside(const Opening& opening, const std::filesystem::path& file, Model checkpoint);

}  // namespace weightcast
