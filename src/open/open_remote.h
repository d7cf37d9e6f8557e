#pragma once

// Tells Hub addresses from local paths, and opens a model on the Hub.

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "open/opening.h"

namespace weightcast {
namespace hub {
struct RemoteFile;
struct Repository;
struct Snapshot;
}  // namespace hub

/// Whether a path stands for a place on the Hub. "owner/name" does if nothing on disk has that
/// name, and it does not look like the name of a weight file.
bool is_address(const std::filesystem::path& path);

/// Throws `UsageError` for an address, on behalf of a verb that works on the user's own files.
void require_local(const std::filesystem::path& path, std::string_view verb);

/// Whether what was given to `open` is a folder, here or on the Hub.
bool is_from_folder(const Origin& origin);

Model open_remote(const Opening& opening, const std::filesystem::path& address);

/// The files that opening the repository's address takes, found by opening it.
std::vector<hub::RemoteFile> files_of_model(const std::shared_ptr<hub::Repository>& repository,
                                            const hub::Snapshot& snapshot,
                                            const OpenOptions& options, const Context& context);

}  // namespace weightcast
