#pragma once

// The JSON that describes adapters and merges.

#include "core/text/json.h"
#include "weightcast/lora.h"

namespace weightcast {

/// These two are parts of the documents of `inspect` and `convert`.
Json json_of(const LoraDescription& description);
Json json_of(const MergeReport& report);

}  // namespace weightcast
