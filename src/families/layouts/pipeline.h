#pragma once

// Converts between a diffusers pipeline's folder and the single file that holds all its models.

#include "families/layouts/rewriter.h"

namespace weightcast {

/// Both throw `UnsupportedError` unless the first part's family describes its pipeline.
Model as_pipeline(const Rewriter& rewriter);
Model as_single_file(const Rewriter& rewriter);

/// Adds the model's sampling markers to `file`.
void copy_markers(const Model& model, Model& file);

}  // namespace weightcast
