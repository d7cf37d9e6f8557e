#pragma once

// Noticing when a model's files are replaced while it is being opened.

#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "io/disk.h"
#include "io/file_source.h"
#include "io/files.h"
#include "weightcast/notes.h"

namespace weightcast::io {

/// The local files of one input, with a record of those that were opened. A set is opened one file
/// after another, and another job may replace it meanwhile.
class WatchedFiles final : public FilesView {
 public:
  /// `whole` is the path that the user gave.
  explicit WatchedFiles(std::filesystem::path whole);

  /// Any folder but `whole` counts as empty if this user may not list it, as with lost+found.
  std::vector<std::string> list(const std::filesystem::path& folder) const override;
  SharedBytes open(const std::filesystem::path& path) const override;
  SharedBytes open_lazily(const std::filesystem::path& path) const override;

  /// Throws if any opened file has changed since, as the files may then not belong together.
  void require_unchanged() const;

  /// One sentence for each folder that counted as empty.
  Notes notes() const;

 private:
  SharedBytes watch(const std::filesystem::path& path, Opened opened) const;

  std::filesystem::path whole_;
  mutable std::map<std::filesystem::path, std::optional<FileState>> opened_;
  mutable std::set<std::filesystem::path> unreadable_;
};

}  // namespace weightcast::io
