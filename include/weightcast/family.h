#pragma once

// Recognising which models (SDXL, Flux, T5) a file holds, and loading descriptions of more.

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// One model that was found in a file or a pipeline.
struct Recognised {
  std::string component;  ///< What a diffusers pipeline calls it: "unet", "text_encoder_2".
  std::string family;     ///< "sdxl", "flux", "t5".
  std::string title;      ///< For people, with the variant: "Flux dev".
  std::string naming;     ///< "original", "diffusers", "transformers", "llamacpp" or "openclip".
  std::string prefix;     ///< What stands before the names of its tensors.
  /// If the model has weights that its nearest family lacks: that family, and their names. `family`
  /// is then that name with "-like" after it.
  std::string relative_of{};
  std::vector<std::string> unknown_tensors{};
  /// The folder under ComfyUI's `models` for a file of this model alone; empty if there is none.
  std::string comfyui_folder{};
  /// The text encoders, VAE and so on that a denoiser needs, by their folder in ComfyUI.
  std::map<std::string, std::vector<std::string>> companions{};
};

/// Finds the known models by their tensors' names and shapes. The denoiser comes first.
std::vector<Recognised> recognise(const Model& model, const Context& context = {});

/// Reads the JSON description of a family, for `Context::families`. The description may extend a
/// known family.
std::shared_ptr<const Family> load_family(const std::filesystem::path& path,
                                          const Context& context = {});

}  // namespace weightcast
