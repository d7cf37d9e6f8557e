#pragma once

// The tensors by which programs recognise the models that weightcast has no family for.

#include <optional>
#include <string_view>
#include <vector>

#include "weightcast/model.h"

namespace weightcast {

using Names = std::vector<std::string_view>;

/// For each kind of model, some tensors that it has in the names that the program loads.
using Signs = std::vector<Names>;

/// What checkpoints put before the names of their denoiser. The last is empty.
const Names& denoiser_prefixes();

/// The first of those prefixes under which the model has all the tensors of one kind.
std::optional<std::string_view> prefix_showing(const Model& model, const Signs& signs);

struct KnownSigns {
  /// Text encoders and the like, which ComfyUI builds from layers that apply scales.
  Signs comfyui_encoders;
  /// Autoencoders, ControlNets and the like, which ComfyUI builds from layers that ignore scales.
  Signs comfyui_accessories;
  /// What ComfyUI takes for a model in diffusers' names. It renames those, and drops other tensors.
  Signs comfyui_renamed;
  Signs sdcpp;
  Signs forge;
  /// What diffusers renames by itself in a single file.
  Signs diffusers;
};

const KnownSigns& known_signs();

template <typename T>
std::vector<T> operator+(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace weightcast
