#include "open/folders/side_file_walk.h"

#include "core/derived_tensors.h"
#include "core/stored_tensor.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast {
namespace fs = std::filesystem;

bool is_read_by_loaders(std::string_view name) {
  static const Pattern ending(R"(\.(json|txt|model|tiktoken|jinja|py)$)");
  return ending.found_in(name);
}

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
      } else if (is_read_by_loaders(name) && !files.is_folder(folder / place)) {
        // Trainers also leave dead links to their logs, which nobody misses.
        const std::string reason = path_label(folder / place) + " is a link to a missing file";
        found.push_back({place, unreadable(DType::U8, {1}, reason)});
      }
    }
  };
  walk(walk, {}, 0);
  return found;
}

}  // namespace weightcast
