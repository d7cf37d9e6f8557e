#pragma once

// Converts between a transformers config and the GGUF keys by which llama.cpp sizes a model.

#include <string>
#include <vector>

#include "families/facts.h"

namespace weightcast::llamacpp {

inline constexpr const char* architecture_key = "general.architecture";

/// Brings the settings of a language model to the top of its config: those of a multimodal model's
/// "text_config", and "rope_theta" and "rope_scaling", which transformers 5 gathers under one key.
Json flat_config(Json config);

/// The config fields that the metadata gives, except RoPE scaling; null if there are none.
Json config_from_metadata(const Family& family, const Model& model);

/// Adds the keys that are missing and corrects the types of the others; with `replace`, their
/// values too. Throws `UnsupportedError` if the config has a setting that GGUF has no key for.
void write_hyperparameters(const Facts& facts, const Json& config, bool replace,
                           Metadata& metadata);

/// Removes what describes the model and its tokenizer to llama.cpp.
void erase_description(Metadata& metadata);

/// The keys that llama.cpp needs and that are missing or of another type.
std::vector<std::string> faulty_keys(const Family& family, const Metadata& metadata);

}  // namespace weightcast::llamacpp
