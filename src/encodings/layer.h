#pragma once

// The interface between grouping and the decoders of the quantization schemes.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/json.h"
#include "weightcast/model.h"

namespace weightcast::encodings {

/// What the file as a whole says about a layer's encoding.
struct Hints {
  const Json& description;  ///< The layer's entry in ComfyUI's metadata, or null.
  const Json& config;       ///< The quantization_config of config.json, or null.
  bool has_marker;          ///< Whether ComfyUI's scaled_fp8 marker covers the layer.
  bool is_for_comfyui;      ///< Whether the file announces any layer's format to ComfyUI.
};

/// The tensors around one weight, from which a scheme takes those that it understands.
class Layer {
 public:
  /// `prefix` is the weight's name without "weight".
  Layer(const Model& model, std::string prefix, const Hints& hints);

  const Model& model() const { return model_; }
  std::string name() const { return prefix_ + "weight"; }
  const Hints& hints() const { return hints_; }
  const Tensor& weight() const { return weight_; }
  const Tensor* find(std::string_view name) const {
    return model_.find(prefix_ + std::string(name));
  }
  bool has(std::string_view name) const { return find(name) != nullptr; }

  /// Returns the companion of this name, if there is one, and records it as a part of the weight.
  std::optional<Tensor> take_any(std::string_view name);
  /// Like `take_any`, but these throw `FormatError` if the companion is missing.
  Tensor take(std::string_view name);
  Json take_json(std::string_view name);

  /// Takes the layer's settings in ComfyUI's terms, from the metadata or from a tensor of text.
  const Json& take_settings();
  /// One of those settings, or null. ComfyUI looks at their top first, and then under "params".
  const Json& setting(std::string_view name) const;
  std::string format() const { return settings_.value("format", ""); }
  bool is_rotated() const {
    return !setting("convrot").is_null() && setting("convrot").get<bool>();
  }
  /// The size of the rotation, if the layer's format or settings have one.
  std::uint64_t rotation() const;

  const std::vector<Encoding::Part>& parts() const { return parts_; }

 private:
  const Model& model_;
  std::string prefix_;
  Hints hints_;
  Json settings_ = Json::object();
  Tensor weight_;
  std::vector<Encoding::Part> parts_;
};

bool is_fp8(DType dtype);

/// Whether the tensor is of a type that may mean nothing without a scale.
bool holds_codes(const Tensor& tensor);

}  // namespace weightcast::encodings
