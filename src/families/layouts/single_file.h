#pragma once

// Translates between a config.json and what a single file holds in its place: tensors that
// diffusers computes, and the JSON under the metadata key `config`.

#include "families/facts.h"

namespace weightcast {

/// The values of config.json that a model in its original names states.
Json settings_in(const Family& family, const Model& file);

/// Gives a model in its original names the tensors and the metadata that `known`, its config.json,
/// stands for. If it `was_original` before, what it states already is left alone.
void add_settings(const Family& family, const Json& known, bool was_original, Model& file);

/// Adds one model's metadata to that of the file which holds it. The models share `config`.
void merge_metadata(const Metadata& added, Metadata& file);

}  // namespace weightcast
