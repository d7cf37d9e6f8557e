#pragma once

// Reads and makes the files that lie beside a model's weights, such as configs and tokenizers.

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/text/json.h"
#include "weightcast/model.h"

namespace weightcast {

/// The files of a model's folder that are not weights, by their paths within it.
struct SideFiles {
  std::vector<SideFile> files;

  std::optional<std::string> text(const std::filesystem::path& path) const;
  /// Null if there is no such file.
  Json json(const std::filesystem::path& path) const;
  /// The files under `folder`, with paths relative to it.
  SideFiles in(const std::filesystem::path& folder) const;
};

/// A side file without which the model is silently misread, and the key under which a single file
/// keeps its text.
struct CarriedFile {
  const char* name;
  const char* key;
};

inline constexpr CarriedFile generation_config{"generation_config.json",
                                               "weightcast.generation_config"};
/// SDNQ's own saver keeps this apart from config.json.
inline constexpr CarriedFile quantization_config{"quantization_config.json",
                                                 "weightcast.quantization_config"};
inline constexpr std::array carried_files{generation_config, quantization_config};

/// `path` is relative to the model's folder.
bool is_tokenizer_file(const std::filesystem::path& path);

SideFile json_file(const std::filesystem::path& path, const Json& json);

/// A tensor's bytes.
std::string text_in(const Tensor& bytes);

}  // namespace weightcast
