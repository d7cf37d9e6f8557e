#pragma once

// The cache that huggingface_hub keeps:
//
//   .locks/models--owner--name/HASH.lock
//   models--owner--name/blobs/HASH              contents
//                      /snapshots/COMMIT/PATH   a link to a blob or, without links, the file
//                      /refs/REVISION           a commit, with no newline
//                      /trees/COMMIT.json       every file of the commit

#include <filesystem>
#include <optional>
#include <string>

#include "hub/repository.h"
#include "hub/store.h"

namespace weightcast::hub {

/// The commit that the repository's revision was when it was last cached; empty if it never was.
std::string cached_commit(const Repository& repository);

/// One commit's part of the cache.
class Cache final : public Store {
 public:
  Cache(const Repository& repository, std::string commit);

  std::filesystem::path snapshot() const { return folder_ / "snapshots" / commit_; }

  /// The path of the file's contents, if the cache has them.
  std::optional<std::filesystem::path> find(const RemoteFile& file) const;

  std::optional<Listing> saved_listing() const;

  /// What the snapshot holds, without hashes.
  Listing contents() const;

  /// Saves the commit's whole listing, and points the revision at it. Call this after downloading,
  /// since huggingface_hub takes a ref without its snapshot for damage.
  void remember(const Listing& listing, const Context& context) const;

  std::filesystem::path own_folder() const override { return folder_; }
  bool holds(const RemoteFile& file) const override { return find(file).has_value(); }
  Slot slot_for(const RemoteFile& file) const override;
  void record(const RemoteFile& file, bool is_new) const override;

 private:
  std::filesystem::path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.hash; }
  std::filesystem::path entry(const RemoteFile& file) const;
  std::filesystem::path tree() const { return folder_ / "trees" / (commit_ + ".json"); }

  const Repository& repository_;
  std::filesystem::path folder_;
  std::string commit_;
};

}  // namespace weightcast::hub
