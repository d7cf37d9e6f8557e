#pragma once

// The old files that must go when weights are pushed or pulled, so that no loader takes them.

#include <span>
#include <string>
#include <vector>

#include "hub/plain_folder.h"
#include "hub/snapshot.h"
#include "hub/upload/upload.h"
#include "weightcast/hub.h"

namespace weightcast {

/// The paths to delete in the commit of `uploads`, which must have been through `hub::compare`. The
/// old files of a replaced set are deleted; any other rival throws, unless `choice` is "delete" or
/// "keep".
std::vector<std::string> stale_in_repository(hub::Repository& repository,
                                             std::span<const hub::Upload> uploads,
                                             const std::string& choice, const Context& context);

/// The paths to remove from a plain folder as `files` arrive: unedited downloads that are outdated
/// rivals, or that `is_asked_for` covers and the repository has dropped. Throws at a rival that is
/// the user's own.
std::vector<std::string> stale_in_folder(
    const hub::PlainFolder& folder, hub::Repository& repository, const hub::Snapshot& snapshot,
    std::span<const hub::RemoteFile> files,
    const std::function<bool(const std::string& path)>& is_asked_for, const Context& context);

}  // namespace weightcast
