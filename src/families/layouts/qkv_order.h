#pragma once

// Finds and changes the order of a fused projection's rows, where names and shapes do not show it.
// MiniMax H3's maker interleaves q, k and v head by head, and other programs stack them.

#include <optional>

#include "families/parts.h"
#include "weightcast/notes.h"

namespace weightcast {

/// The metadata that states the order.
inline constexpr const char* qkv_order_key = "weightcast.qkv";

/// Records the order, "stacked" or "interleaved", over whatever the model's files state.
void state_qkv_order(const std::string& order, Model& model);

/// The model with its interleaved projections stacked; nothing if it has none. Throws `UsageError`
/// if the order cannot be found.
std::optional<Model> with_qkv_stacked(const Model& model, const std::vector<Part>& parts,
                                      Notes& notes);

/// Undoes `with_qkv_stacked`.
Model with_qkv_interleaved(const Model& model, const std::vector<Part>& parts);

}  // namespace weightcast
