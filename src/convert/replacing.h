#pragma once

// What a new set of weight files means for the files that are already there.

#include <filesystem>
#include <vector>

#include "open/folders/file_names.h"
#include "weightcast/convert.h"

namespace weightcast {

/// Adds to the plan the old files that must go when the set `name` is written in `folder`.
void plan_replacing(const std::filesystem::path& folder, const FileName& name, bool is_sharded,
                    const Origin& source, Plan& plan);

/// Throws `UsageError` if old files of the plan's folders would stay and hide the new weights. They
/// may be the only copy of another model, so they are not deleted.
void require_no_rivals(const Plan& plan, const Origin& source, bool is_same_model);

/// The files that the plan supersedes, listed afresh, since another job may have changed the
/// folder.
std::vector<std::filesystem::path> superseded_now(const Plan& plan);

}  // namespace weightcast
