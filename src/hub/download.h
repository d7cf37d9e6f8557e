#pragma once

// Downloading whole files in parallel, into the cache or a plain folder.

#include <span>
#include <vector>

#include "hub/snapshot.h"
#include "hub/store.h"

namespace weightcast::hub {

/// Brings files of the snapshot into the store, unless they are there: from the cache if it has
/// them, else from the Hub. None appears before it has matched its hash.
std::vector<HubFile> download(Repository& repository, const Snapshot& snapshot,
                              std::span<const RemoteFile> files, const Store& store,
                              const Context& context);

}  // namespace weightcast::hub
