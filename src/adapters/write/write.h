#pragma once

// The tensors, metadata and config of patches that are adapted, and are in the dialect's naming.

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
