#pragma once

// From tensors as their files store them to the weights that they stand for.

#include <string_view>

#include "weightcast/open.h"

namespace weightcast {

/// The metadata key under which a single file keeps the config.json of the folder it came from.
inline constexpr std::string_view config_key = "weightcast.config";

/// Groups encodings, turns Paddle's layout, and applies `ema` and `root`.
Model interpret(Model model, const OpenOptions& options, const Context& context);

/// The tensors under the dotted path `root`, which is taken off their names. The format's reader
/// may have taken off some or all of it already, as `origin.root` records.
Model under_root(const Model& model, std::string_view root);

/// One of the models in a checkpoint that holds a whole pipeline.
Model component_in_file(const Model& model, std::string_view component, const Context& context);

}  // namespace weightcast
