#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "operations/opening.h"

namespace weightcast {
namespace hub {
struct RemoteFile;
struct Repository;
struct Snapshot;
}  // namespace hub

/// Whether a path stands for a place on the Hub. "owner/name" does if there is nothing of that name
/// here, and it does not look like the name of a weight file.
bool is_address(const std::filesystem::path& path);

Model open_remote(const Opening& opening, const std::filesystem::path& address);

/// The files that opening the repository's address takes, found by opening it.
std::vector<hub::RemoteFile> files_of_model(const std::shared_ptr<hub::Repository>& repository,
                                            const hub::Snapshot& snapshot,
                                            const OpenOptions& options, const Context& context);

}  // namespace weightcast
