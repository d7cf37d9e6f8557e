#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "io/disk.h"
#include "io/files.h"

namespace weightcast::io {

/// Files of this machine, with a record of those that were opened. A set is opened one file after
/// another, and another job may replace it meanwhile.
class WatchedFiles final : public FilesView {
 public:
  using FilesView::FilesView;

  SharedBytes open(const std::filesystem::path& path) const override;
  SharedBytes open_lazily(const std::filesystem::path& path) const override;

  /// Throws unless they are all still in place, and so belong together.
  void require_unchanged() const;

 private:
  mutable std::map<std::filesystem::path, std::optional<FileState>> opened_;
};

}  // namespace weightcast::io
