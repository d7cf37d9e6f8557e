#pragma once

// Replacing a set of files in a folder as one, and recovering after a job was killed doing so.

#include <filesystem>
#include <vector>

#include "io/output/hidden.h"

namespace weightcast::io {

/// Replaces several files of a folder as one. Every old file is set aside before the first new one
/// appears, and deleted only after the last. So whenever the job is killed, what is in view is all
/// old or all new, and the rest of that set is in a hidden folder.
///
/// The caller holds the `FolderLock`. Names are relative to the folder.
class FileSwap {
 public:
  explicit FileSwap(std::filesystem::path folder);
  ~FileSwap();
  FileSwap(const FileSwap&) = delete;
  FileSwap& operator=(const FileSwap&) = delete;

  /// Where to put a new file. New files appear in the order of these calls, and the ones that they
  /// replace are set aside in the reverse order.
  std::filesystem::path add(const std::filesystem::path& name);

  /// Marks an old file that has no successor. Such files are set aside first.
  void remove(const std::filesystem::path& name) { removed_.push_back(name); }

  /// If it throws, no new file is there. The old ones are back, unless the error says where they
  /// are.
  void commit() const { commit_in(folder_); }

  /// Like `commit`, but behind a `StandIn`, so that no set is ever seen incomplete.
  void commit_unseen() const;

 private:
  std::vector<std::filesystem::path> leaving() const;
  void commit_in(const std::filesystem::path& folder) const;

  std::filesystem::path folder_;
  HiddenFolder work_;
  std::vector<std::filesystem::path> added_;
  std::vector<std::filesystem::path> removed_;
};

/// Throws `FormatError` if a replacement in this folder is unfinished, and says where the rest is.
void require_no_files_missing(const std::filesystem::path& folder);

/// Puts back the files that killed jobs left missing. The caller holds the `FolderLock`.
void finish_replacements(const std::filesystem::path& folder);

/// Takes the lock and calls `finish_replacements`, then deletes all else that killed jobs left.
void tidy(const std::filesystem::path& folder);

}  // namespace weightcast::io
