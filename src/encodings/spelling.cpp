#include "encodings/spelling.h"

#include <algorithm>

#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/grouping.h"
#include "encodings/scheme.h"

namespace weightcast::encodings {
namespace {

/// What the marker says of a layer, as the JSON that the newer spellings hold.
Json description_under_marker(const Encoding& encoding) {
  const DType codes = encoding.parts.front().tensor.dtype();
  if (codes != DType::F8_E4M3 && codes != DType::F8_E5M2) {
    fail<UnsupportedError>(
        "the file spells its scales in two ways, and the newer has no form for {} codes; pass "
        "--type fp8_scaled",
        name_of(codes));
  }
  Json description{{"format", codes == DType::F8_E4M3 ? "float8_e4m3fn" : "float8_e5m2"}};
  if (encoding.marker && encoding.marker->tensor.elements() == 2) {
    description["full_precision_matrix_mult"] = true;
  }
  return description;
}

}  // namespace

Spelling spelling_of(const Encoding& encoding) {
  if (!encoding.description.empty()) return Spelling::metadata;
  if (std::ranges::count(encoding.parts, settings_name, &Encoding::Part::name) > 0) {
    return Spelling::tensor;
  }
  return encoding.marker ? Spelling::marker : Spelling::none;
}

Encoding::Part settings_part(const Json& settings) {
  return {std::string(settings_name), byte_tensor(dump_json(settings))};
}

bool is_marker(const NamedTensor& entry) {
  return entry.name.ends_with(marker_name) && entry.tensor.elements() <= 2;
}

Spelling newest_spelling(const Model& model) {
  const auto is_used = [&](Spelling spelling) {
    return std::ranges::any_of(model.tensors(), [&](const NamedTensor& entry) {
      return entry.tensor.encoding() != nullptr &&
             spelling_of(*entry.tensor.encoding()) == spelling;
    });
  };
  if (model.metadata.contains(descriptions_key) || is_used(Spelling::metadata)) {
    return Spelling::metadata;
  }
  return is_used(Spelling::tensor) ? Spelling::tensor : Spelling::marker;
}

Encoding respelled(Encoding encoding, Spelling spelling) {
  for (Encoding::Part& part : encoding.parts) {
    if (part.name == "scale_weight") part.name = "weight_scale";
    if (part.name == "scale_input") part.name = "input_scale";
  }
  if (spelling_of(encoding) == Spelling::marker) {
    const Json description = description_under_marker(encoding);
    if (spelling == Spelling::metadata) {
      encoding.description = dump_json(description);
    } else {
      encoding.parts.push_back(settings_part(description));
    }
  }
  encoding.marker.reset();
  return encoding;
}

bool is_plain_fp8(const Encoding& encoding) {
  const auto is_unrotated = [](std::string_view settings) {
    return settings.find("convrot") == std::string_view::npos;
  };
  const auto is_plain = [&](const Encoding::Part& part) {
    if (part.name == "weight") return part.tensor.dtype() == DType::F8_E4M3;
    if (part.name != settings_name) return part.tensor.elements() == 1;
    const std::vector<std::byte> text = part.tensor.read_all();
    return is_unrotated({reinterpret_cast<const char*>(text.data()), text.size()});
  };
  return encoding.name == fp8.name && spelling_of(encoding) != Spelling::none &&
         is_unrotated(encoding.description) && std::ranges::all_of(encoding.parts, is_plain);
}

Json description_in(const Json& layers, std::string_view layer) {
  while (!layers.empty()) {
    if (const Json& found = field_of(layers, layer); found.is_object()) return found;
    if (layer.find('.') == std::string_view::npos) break;
    layer.remove_prefix(layer.find('.') + 1);
  }
  return {};
}

void move_descriptions_to_tensors(Model& stored) {
  const auto found = stored.metadata.find(descriptions_key);
  if (found == stored.metadata.end()) return;
  const Json layers = field_of(parse_python_json(to_text(found->second)), "layers");
  Model result = stored.without_tensors();
  result.metadata.erase(descriptions_key);
  for (const NamedTensor& entry : stored.tensors()) {
    const std::size_t dot = entry.name.rfind('.');
    const std::string layer = entry.name.substr(0, dot);
    const std::string settings = fmt::format("{}.{}", layer, settings_name);
    const Json description = description_in(layers, layer);
    // Where a layer has both, the metadata wins.
    if (description.is_null() || entry.name != settings) result.add(entry);
    if (!description.is_null() && entry.name.ends_with(".weight")) {
      result.add(settings, settings_part(description).tensor);
    }
  }
  stored = std::move(result);
}

MarkerPlaces::MarkerPlaces(const Model& model) {
  // A language model's names start with "model." too, but it has no embedder of timesteps.
  static const Pattern sign(R"(^((vae|first_stage_model|text_encoders)\.|model\.t_embedder))");
  is_checkpoint_ = std::ranges::any_of(
      model.tensors(), [](const NamedTensor& entry) { return sign.found_in(entry.name); });
}

std::string MarkerPlaces::name_for(const std::string& weight,
                                   const std::string& stored_name) const {
  const std::string scope = stored_name.substr(0, stored_name.size() - marker_name.size());
  if (!scope.empty() && weight.starts_with(scope)) return stored_name;
  static const Pattern own_prefix(
      R"(^(model\.diffusion_model\.|model\.model\.|net\.|text_encoders\..*?\.transformer\.))");
  if (const auto found = own_prefix.groups_in(weight)) {
    return fmt::format("{}{}", found->front(), marker_name);
  }
  return fmt::format("{}{}", is_checkpoint_ && weight.starts_with("model.") ? "model." : "",
                     marker_name);
}

std::vector<std::string> spelling_faults(const Model& model) {
  const Spelling newest = newest_spelling(model);
  if (newest == Spelling::metadata && model.origin.format == "pytorch") {
    return {fmt::format(
        "ComfyUI reads {} only from safetensors, so it ignores this file's scales; convert writes "
        "{} tensors instead",
        descriptions_key, settings_name)};
  }
  const MarkerPlaces places(model);
  std::vector<std::string> weights;
  for (const NamedTensor& entry : model.tensors()) {
    const Encoding* encoding = entry.tensor.encoding();
    if (encoding == nullptr || !encoding->marker) continue;
    const std::string& marker = encoding->marker->name;
    const bool is_astray = places.is_checkpoint() && places.name_for(entry.name, marker) != marker;
    if (newest != Spelling::marker || is_astray) weights.push_back(entry.name);
  }
  if (weights.empty()) return {};
  if (newest == Spelling::marker) {
    return {fmt::format(
        "the marker {} is not where ComfyUI looks for it in a checkpoint, so the scales of {} are "
        "ignored; convert moves it",
        marker_name, quote_some(weights))};
  }
  return {fmt::format(
      "scales are spelled in two ways, by {} and by the older marker {}, so a loader may ignore "
      "those of {}; convert writes them in one",
      newest == Spelling::metadata ? descriptions_key : settings_name, marker_name,
      quote_some(weights))};
}

}  // namespace weightcast::encodings
