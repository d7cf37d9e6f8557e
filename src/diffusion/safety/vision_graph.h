#pragma once

// Makes a runnable graph for a safety checker that an export holds only as PyTorch weights.

#include "diffusion/config.h"
#include "weightcast/graph.h"

namespace weightcast::diffusion {

/// An ONNX graph of the CLIP vision model among a safety checker's weights, from one "clip_input"
/// to its "image_embeds".
LoadedGraph vision_graph(const Model& weights, const Config& config, const Context& context);

}  // namespace weightcast::diffusion
