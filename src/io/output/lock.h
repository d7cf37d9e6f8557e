#pragma once

// Locks between jobs, always on regular files, since only those reach other machines over NFS.

#include <filesystem>
#include <string>
#include <string_view>

#include "io/os/os.h"
#include "weightcast/context.h"

namespace weightcast::io {

inline constexpr std::string_view folder_lock_name = ".weightcast.lock";

/// Locks without waiting. The result is also `busy` if `path` names another file or none, which
/// means that the last holder deleted it.
Locking try_lock(const Descriptor& file, const std::filesystem::path& path);

/// Opens or creates a lock file, following no link. On failure the result is closed.
Descriptor open_lock_file(const std::filesystem::path& path);

/// Waits for an exclusive lock and holds it. On a file system without locks, it excludes nobody.
class FileLock {
 public:
  /// Warns with `waiting` if another holds it for long.
  FileLock(const std::filesystem::path& path, const std::string& waiting, const Context& context);

 private:
  Descriptor file_;
};

/// Held while files are put in place in a folder, so that jobs take turns. It leaves no file.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  std::filesystem::path path_;
  FileLock lock_;
};

}  // namespace weightcast::io
