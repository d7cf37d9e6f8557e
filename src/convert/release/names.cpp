#include "convert/release/names.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "convert/output_format.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/mix.h"
#include "families/targets/target.h"
#include "formats/graph/graph_file.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view placeholder = "{type}";

bool has_placeholder(const fs::path& path) {
  return path_text(path).find(placeholder) != std::string::npos;
}

std::vector<std::string> listed_types(std::string_view list) {
  std::vector<std::string> types;
  std::set<std::string> seen;
  for (auto item : std::views::split(list, ',')) {
    std::string& type = types.emplace_back(item.begin(), item.end());
    std::erase(type, ' ');
    if (type.empty()) fail<UsageError>("--type {} has an empty entry", quote(list));
    if (!seen.insert(lowercase(type)).second) {
      fail<UsageError>("--type lists {} twice", quote(type));
    }
  }
  return types;
}

std::string with_type(std::string_view pattern, std::string_view type) {
  const std::size_t at = pattern.find(placeholder);
  if (at == std::string_view::npos) return std::string(pattern);
  return fmt::format("{}{}{}", pattern.substr(0, at), type,
                     with_type(pattern.substr(at + placeholder.size()), type));
}

/// The end of a version, as in "model-{type}-v1.5", is no extension.
bool has_extension_after_type(std::string_view name) {
  static const Pattern extension(R"(\.[A-Za-z]\w*$)");
  return extension.found_in(name.substr(name.rfind(placeholder)));
}

bool loads_only_gguf(const Target& target) {
  return std::ranges::all_of(
      target.loaders, [](const Loader& loader) { return loader.container == Container::gguf; });
}

std::string_view extension_for(std::string_view type, const ConvertOptions& options) {
  if (const auto* graph = graphs::graph_format_by_name(lowercase(options.format))) {
    return graph->extension;
  }
  if (!options.format.empty()) return output_format({}, options.format).extensions.front();
  const Recipe recipe = find_recipe(type);
  const bool is_gguf = (recipe.quantizes() && recipe.scheme == nullptr) ||
                       (!options.target.empty() && loads_only_gguf(find_target(options.target)));
  return is_gguf ? ".gguf" : ".safetensors";
}

}  // namespace

bool asks_for_release(const fs::path& output, const ConvertOptions& options) {
  return has_placeholder(output) || options.type.find(',') != std::string::npos;
}

std::vector<TypedOutput> outputs_of_release(const fs::path& output, const ConvertOptions& options) {
  if (!has_placeholder(output.filename()) || has_placeholder(output.parent_path())) {
    fail<UsageError>(
        "to write a file for each type, put {0} in the file's name and not in its folder's, as in "
        "'out/model-{0}.gguf'",
        placeholder);
  }
  if (options.type.empty() || options.size > 0) {
    fail<UsageError>(
        "{} in the output's name needs --type, as in --type q8_0,q4_k_m, and no --size",
        placeholder);
  }
  const std::string pattern = path_text(output.filename());
  std::vector<TypedOutput> outputs;
  for (const std::string& type : listed_types(options.type)) {
    std::string name = with_type(pattern, type);
    if (!has_extension_after_type(pattern)) name += extension_for(type, options);
    outputs.push_back({type, output.parent_path() / path_from_text(name)});
  }
  return outputs;
}

}  // namespace weightcast
