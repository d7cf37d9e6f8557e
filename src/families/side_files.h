#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/json.h"
#include "weightcast/model.h"

namespace weightcast {

/// The files of a model's folder that are not weights, by their paths within it.
struct SideFiles {
  std::vector<SideFile> files;

  std::optional<std::string> text(const std::filesystem::path& path) const;
  /// Null if there is no such file.
  Json json(const std::filesystem::path& path) const;
  /// Those in a folder, by their paths within that.
  SideFiles in(const std::filesystem::path& folder) const;
};

/// Without this file transformers silently stops at other tokens, so a single file keeps its text
/// under the key.
inline constexpr const char* generation_config_file = "generation_config.json";
inline constexpr const char* generation_config_key = "weightcast.generation_config";

/// For a path within a model's folder.
bool is_tokenizer_file(const std::filesystem::path& path);

SideFile json_file(const std::filesystem::path& path, const Json& json);

/// A tensor's bytes.
std::string text_in(const Tensor& bytes);

}  // namespace weightcast
