#include "families/llamacpp/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/fail.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "families/llamacpp/hyperparameters.h"
#include "families/side_files.h"
#include "weightcast/values.h"

namespace weightcast::llamacpp {
namespace {

constexpr const char* context_name = "original_max_position_embeddings";

double number_in(const Json& object, std::string_view key) {
  const Json& value = field_of(object, key);
  if (!value.is_number() || value <= 0 || value > 1e9) {
    fail<FormatError>("the config's {} must be a positive number", key);
  }
  return value.get<double>();
}

/// One for each frequency: 1 for short waves, the factor for long ones, and a blend between.
std::vector<float> llama3_divisors(const Json& config, const Json& scaling) {
  constexpr double widest_head = 1 << 16;
  const double size = number_in(config, "head_dim");
  if (size > widest_head) fail<FormatError>("impossible size: the config's head_dim is {}", size);
  const double factor = number_in(scaling, "factor");
  const double low = number_in(scaling, "low_freq_factor");
  const double high = number_in(scaling, "high_freq_factor");
  std::vector<float> divisors;
  for (int i = 0; i < size; i += 2) {
    const double wavelength =
        2 * std::numbers::pi * std::pow(number_in(config, "rope_theta"), i / size);
    const double turns = number_in(scaling, context_name) / wavelength;
    const double blend = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - blend) / factor + blend)));
  }
  return divisors;
}

std::string key_for(const Model& model, std::string_view name) {
  return fmt::format("{}.rope.scaling.{}", text_at(model.metadata, architecture_key), name);
}

}  // namespace

void write_rope_scaling(const Json& config, Model& model) {
  Json scaling = field_of(config, "rope_scaling");
  if (!scaling.is_object()) return;
  const Json kind = field_of(scaling, scaling.contains("rope_type") ? "rope_type" : "type");
  // Qwen's multimodal positions are the plain ones for text.
  if (kind == "default" || kind == "mrope") return;
  if (kind == "llama3") {
    return model.add(rope_tensor, encodings::constants(llama3_divisors(config, scaling)));
  }
  if (kind == "linear" || kind == "yarn") {
    model.metadata[key_for(model, "type")] = kind.get<std::string>();
    model.metadata[key_for(model, "factor")] = static_cast<float>(number_in(scaling, "factor"));
    if (scaling.contains(context_name)) {
      model.metadata[key_for(model, "original_context_length")] =
          static_cast<std::uint32_t>(number_in(scaling, context_name));
    }
    for (const char* key : {"rope_type", "type", "factor", context_name}) scaling.erase(key);
    if (scaling.empty()) return;
  }
  fail<UnsupportedError>("GGUF cannot hold the config's rope_scaling, {}",
                         printable(dump_json(field_of(config, "rope_scaling"))));
}

Json read_rope_scaling(const Model& model, const Json& config) {
  if (const Tensor* tensor = model.find(rope_tensor); tensor != nullptr && tensor->elements() > 0) {
    // The tensor does not determine the settings, so those of every Llama 3 are tried.
    const std::vector<float> stored = to_floats(*tensor);
    Json scaling{{"rope_type", "llama3"},
                 {"factor", stored.back()},
                 {"low_freq_factor", 1.0},
                 {"high_freq_factor", 4.0},
                 {context_name, 8192}};
    const auto are_close = [](float a, float b) { return std::abs(a - b) <= 1e-4 * a; };
    if (std::ranges::equal(llama3_divisors(config, scaling), stored, are_close)) return scaling;
    fail<UnsupportedError>(
        "{} is not Llama 3's usual scaling; pass a folder with the model's config.json to --like",
        quote(rope_tensor));
  }
  const std::string kind = text_at(model.metadata, key_for(model, "type"));
  if (kind.empty() || kind == "none") return {};
  Json scaling{{"rope_type", kind}};
  for (const auto& [key, name] :
       {std::pair("factor", "factor"), {"original_context_length", context_name}}) {
    const Json number = json_or_null(text_at(model.metadata, key_for(model, key)));
    if (number.is_number()) scaling[name] = number;
  }
  return scaling;
}

}  // namespace weightcast::llamacpp
