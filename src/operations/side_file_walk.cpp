#include "operations/side_file_walk.h"

#include "core/pattern.h"
#include "core/stored_tensor.h"
#include "core/text.h"

namespace weightcast {
namespace fs = std::filesystem;

bool is_other_weights(std::string_view name) {
  static const Pattern weights(
      R"(\.(h5|msgpack|ot|onnx|ort|tflite|mlmodel|pb|pdopt|pdmodel|distcp|ggml|blob)$)"
      R"(|\.onnx[._]data\w*$|\.(h5|msgpack)\.index\.json$|^model_cache$)");
  return weights.found_in(name);
}

std::vector<SideFile> side_files_under(const io::Files& files, const fs::path& folder,
                                       const std::function<bool(const fs::path&)>& takes) {
  constexpr int deepest = 3;
  std::vector<SideFile> found;
  const auto walk = [&](const auto& deeper, const fs::path& inner, int depth) -> void {
    for (const std::string& name : files.list(folder / inner)) {
      const fs::path place = inner / path_from_text(name);
      if (name.starts_with('.') || !takes(place)) continue;
      if (files.is_file(folder / place)) {
        found.push_back({place, byte_tensor(files.open_lazily(folder / place))});
      } else if (depth < deepest && files.is_folder(folder / place)) {
        deeper(deeper, place, depth + 1);
      }
    }
  };
  walk(walk, {}, 0);
  return found;
}

}  // namespace weightcast
