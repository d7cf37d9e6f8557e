#pragma once

// What a conversion leaves out of a model's metadata, configs and side files.

#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// Leaves out the keys that `unset` matches and, unless the model is raw, credentials and local
/// paths. Side files are read only `for_folder`, but for a PEFT config, which a single file embeds.
void withhold(Model& model, const std::vector<std::string>& unset, bool for_folder,
              std::vector<std::string>& notes, const Context& context);

}  // namespace weightcast
