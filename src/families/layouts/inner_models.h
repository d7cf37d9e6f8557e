#pragma once

// Moves models in and out of their denoiser. A single file keeps Anima's text conditioner and
// LTX-2's connectors among the denoiser's weights, where a pipeline has them as components.

#include <optional>
#include <vector>

#include "families/layouts/rewriter.h"

namespace weightcast {

struct Separated {
  Model model;
  std::vector<Part> parts;
};

/// The model with each inner model as a part of its own; nothing if its denoiser holds none. One
/// that is incomplete, or that `--component` did not ask for, is left out.
std::optional<Separated> with_inner_models_apart(const Model& model, const std::vector<Part>& parts,
                                                 Notes& notes, const Context& context);

/// Adds a pipeline's inner models to its `denoiser`, which has the original names and no prefix.
void add_inner_models(const Rewriter& rewriter, Model& denoiser);

}  // namespace weightcast
