#pragma once

// What a conversion leaves out of a model's metadata, configs and side files.

#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/convert.h"
#include "weightcast/model.h"

namespace weightcast {

/// Leaves out the metadata whose keys match a glob, apart from what loaders need.
void unset_keys(Model& model, const std::vector<std::string>& unset, Notes& notes,
                const Context& context);

/// Applies `unset_keys` and, unless the model is raw, leaves out credentials and local paths. For a
/// single file, only the side files that it embeds are read. Files that `plan` would write over
/// their own source stay as they are.
void withhold(Model& model, const std::vector<std::string>& unset, Plan& plan,
              const Context& context);

}  // namespace weightcast
