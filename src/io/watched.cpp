#include "io/watched.h"

#include "core/fail.h"
#include "core/text.h"

namespace weightcast::io {
namespace fs = std::filesystem;

SharedBytes WatchedFiles::open(const fs::path& path) const {
  opened_.try_emplace(path, state_of(path));
  return FilesView::open(path);
}

SharedBytes WatchedFiles::open_lazily(const fs::path& path) const {
  opened_.try_emplace(path, state_of(path));
  return FilesView::open_lazily(path);
}

void WatchedFiles::require_unchanged() const {
  for (const auto& [path, state] : opened_) {
    if (state_of(path) != state) {
      fail<IoError>("{} changed while it was being opened; try again", path_label(path));
    }
  }
}

}  // namespace weightcast::io
