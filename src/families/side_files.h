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

SideFile json_file(const std::filesystem::path& path, const Json& json);

/// A tensor's bytes.
std::string text_in(const Tensor& bytes);

}  // namespace weightcast
