#pragma once

// Turns patches into a dialect's tensors, metadata and config. The patches must have been through
// `renamed_for` and `adapt`.

#include <map>
#include <vector>

#include "adapters/write/renaming.h"

namespace weightcast::adapters {

using PatchesByOwner = std::map<Owner, std::vector<Patch>>;

/// For kohya and ComfyUI.
Model write_lycoris(const PatchesByOwner& patches, const Dialect& dialect, const Namer& namer,
                    const std::map<Owner, KeyStyle>& styles);

/// For PEFT, diffusers and ppdiffusers. `inherited` is the config that the adapter came with.
Model write_peft(const PatchesByOwner& patches, const Dialect& dialect, const Namer& namer,
                 const Json& inherited);

}  // namespace weightcast::adapters
