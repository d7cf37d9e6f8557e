#include "open/interpret.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"
#include "encodings/grouping.h"
#include "encodings/layer.h"
#include "encodings/methods.h"
#include "families/ema.h"
#include "families/linear_weights.h"
#include "families/paddle_layout.h"
#include "families/parts.h"
#include "families/side_files.h"
#include "formats/table.h"
#include "open/metadata_types.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

/// Whether matrices are stored as Paddle has them; nothing if the file gives no way to tell.
std::optional<bool> has_paddle_layout(const Model& model) {
  const std::string& format = model.origin.format;
  if (is_paddles(format)) return true;
  const std::string framework = text_at(model.metadata, "format");
  if (format == "safetensors" && framework == "pd") return true;
  // PaddleNLP writes "np" and Paddle itself nothing, but so do others, so it takes a second sign.
  if (format != "pickle" &&
      (format != "safetensors" || (framework != "np" && !framework.empty()))) {
    return false;
  }
  const std::string config = model.config.value_or("");
  if (config.find("paddlenlp") != std::string::npos ||
      config.find("ppdiffusers") != std::string::npos ||
      std::ranges::any_of(model.tensors(),
                          [](const auto& entry) { return entry.name.ends_with("._variance"); })) {
    return true;
  }
  const std::optional<bool> shown = shapes_show_paddle_layout(model, framework == "np");
  return framework == "np" ? shown : shown.value_or(false);
}

/// Takes out of the metadata the configs that a single file keeps there.
void restore_configs(Model& model) {
  const auto config = model.metadata.extract(std::string(config_key));
  if (config && !model.config) model.config = to_text(config.mapped());
  for (const CarriedFile& file : carried_files) {
    const auto stored = model.metadata.extract(file.key);
    if (!stored || std::ranges::count(model.side_files, file.name, &SideFile::path) > 0) continue;
    model.side_files.push_back({file.name, byte_tensor(to_text(stored.mapped()))});
  }
}

/// Joins codes and scales, by the settings of either the config or a file of their own.
Model grouped(Model model) {
  const Json apart = SideFiles{model.side_files}.json(quantization_config.name);
  if (!apart.is_object() ||
      encodings::quantization_config_in(json_or_null(model.config.value_or(""))).is_object()) {
    return encodings::group(std::move(model));
  }
  std::optional<std::string> config =
      std::exchange(model.config, dump_json({{"quantization_config", apart}}));
  model = encodings::group(std::move(model));
  model.config = std::move(config);
  return model;
}

}  // namespace

Model under_root(const Model& model, std::string_view root) {
  std::string prefix = root.ends_with('.') ? std::string(root) : fmt::format("{}.", root);
  if (prefix.starts_with(model.origin.root + ".")) prefix.erase(0, model.origin.root.size() + 1);
  if (prefix.empty() || root.empty()) return model;
  Model result = under_prefix(model, prefix);
  if (result.tensors().empty()) {
    fail<UsageError>("no tensor is under --root {}; inspect --raw lists them all", quote(root));
  }
  const std::size_t others = model.tensors().size() - result.tensors().size();
  result.origin.notes.add(
      fmt::format("took the weights under {}{}", quote(root),
                  others > 0 ? ", and left out " + counted(others, "tensor") : ""));
  return result;
}

Model interpret(Model model, const OpenOptions& options, const Context& context) {
  if (options.raw) return model;
  restore_configs(model);
  restore_types(model.metadata);
  model = with_recorded_linear_weights(std::move(model));
  const std::optional<bool> in_paddle_layout =
      options.paddle_layout ? true : has_paddle_layout(model);
  if (!in_paddle_layout) model = in_unknown_layout(model, options.overrides);
  if (in_paddle_layout == true) {
    Notes notes = model.origin.notes;
    model = from_paddle_layout(model, options.overrides, notes, context);
    model.origin.notes = notes;
    model.metadata.erase("format");
  }
  // In a new safetensors file, these values would make the next reader suspect Paddle's layout.
  const std::string framework = text_at(model.metadata, "format");
  if (framework == "pd" || framework == "np") model.metadata.erase("format");
  model = grouped(std::move(model));
  if (options.ema && !model.origin.is_ema) model = with_ema_weights(model);
  if (options.root) return under_root(model, *options.root);
  return model;
}

Model component_in_file(const Model& model, std::string_view component, const Context& context) {
  const std::vector<Part> parts = find_parts(model, context);
  const auto found = std::ranges::find(parts, component, &Part::component);
  if (found == parts.end()) {
    std::vector<std::string> names;
    for (const Part& part : parts) names.push_back(part.component);
    if (names.empty()) {
      fail<UsageError>(
          "--component needs a pipeline of a known family; for any other part of a file, use "
          "--root");
    }
    fail_choice(component, names, "it has no component {}; it has {}", quote(component),
                fmt::join(names, ", "));
  }
  Model result = extract(model, parts, *found);
  for (const NamedTensor& entry : model.tensors()) {
    const bool is_its_marker =
        found->family->purpose == Purpose::denoiser && is_sampling_marker(entry.name);
    if (is_its_marker && result.find(entry.name) == nullptr) result.add(entry);
  }
  result.origin.pipeline = parts.front().family->name;
  result.origin.component = component;
  if (!found->prefix.empty()) {
    result.origin.notes.add(
        fmt::format("took the {} from under {}", component, quote(found->prefix)));
  }
  return result;
}

}  // namespace weightcast
