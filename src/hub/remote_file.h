#pragma once

// A repository's files as the Hub lists them: path, size and hash.

#include <cstdint>
#include <map>
#include <string>

#include "hub/digest.h"

namespace weightcast::hub {

/// A file as a repository lists it.
struct RemoteFile {
  std::string path;
  std::uint64_t size = 0;
  /// The git id: of the contents or, for a file in LFS, of the pointer to them.
  std::string blob_id{};
  bool is_lfs = false;
  /// The hash of the contents. Empty if a gated repository hides it, or there is no listing.
  std::string hash{};
  /// Only kept for huggingface_hub, which shares our listings.
  std::string xet_hash{};

  Digest digest() const { return is_lfs ? Digest::lfs() : Digest::git_blob(size, hash.size()); }
};

/// By path.
using Listing = std::map<std::string, RemoteFile>;

/// Adds a file, and throws `HubError` if its path or its hash, which become paths here, is unsafe.
void add_checked(Listing& listing, RemoteFile file);

/// Throws `HubError` unless the digest is the file's hash.
void check_hash(const RemoteFile& file, Digest& digest);

}  // namespace weightcast::hub
