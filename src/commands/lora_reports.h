#pragma once

#include "core/text/json.h"
#include "weightcast/lora.h"

namespace weightcast {

/// For the documents of `inspect` and `convert`.
Json json_of(const LoraDescription& description);
Json json_of(const MergeReport& report);

}  // namespace weightcast
