#pragma once

// Derives a model's config.json from its shapes, its known config and its family's defaults.

#include <string>
#include <vector>

#include "families/facts.h"
#include "weightcast/notes.h"

namespace weightcast {

struct Config {
  Json values;
  /// "key = value" for what neither the weights nor the known config showed.
  std::vector<std::string> assumed{};
  /// The keys for which the weights contradict the known config.
  std::vector<std::string> corrected{};
};

/// The config.json of a model in Hugging Face's naming. Shapes overrule the known config, which
/// overrules the family's defaults. Throws `UsageError` if a needed value is missing. Loaders trust
/// a folder's config, so `for_folder` makes the family's doubtful values needed too.
Config derive_config(const Facts& facts, bool for_folder = false);

/// Whether a config is for the class that the family would name, and not that of other code.
bool is_config_for(const Json& config, const Facts& facts);

/// Like `is_config_for`, but a text model's config must also have the family's model_type.
bool is_config_of_kind(const Json& config, const Facts& facts);

/// Whether nothing that the shapes show contradicts the known config.
bool shapes_agree(const Facts& facts);

/// The family's general.architecture in a GGUF.
std::string architecture_of(const Facts& facts);

void note_guesses(const Config& config, std::string_view component, Notes& notes);

}  // namespace weightcast
