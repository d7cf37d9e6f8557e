#include "io/watched.h"

#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/inputs.h"

namespace weightcast::io {
namespace fs = std::filesystem;

WatchedFiles::WatchedFiles(fs::path whole) : FilesView(local_files()), whole_(std::move(whole)) {}

std::vector<std::string> WatchedFiles::list(const fs::path& folder) const {
  const fs::path own = (folder / "").lexically_normal();
  const bool is_denied = is_denied_listing(own / ".");
  if (!is_denied || own == (whole_ / "").lexically_normal()) return FilesView::list(folder);
  unreadable_.insert(own);
  return {};
}

SharedBytes WatchedFiles::open(const fs::path& path) const { return watch(path, Opened::now); }

SharedBytes WatchedFiles::open_lazily(const fs::path& path) const {
  return watch(path, Opened::for_each_read);
}

SharedBytes WatchedFiles::watch(const fs::path& path, Opened opened) const {
  opened_.try_emplace(path, state_of(path));
  return open_input(path, whole_, opened);
}

void WatchedFiles::require_unchanged() const {
  for (const auto& [path, state] : opened_) {
    if (state_of(path) != state) {
      fail<IoError>("{} changed while it was being opened; try again", path_label(path));
    }
  }
}

Notes WatchedFiles::notes() const {
  Notes notes;
  for (const fs::path& folder : unreadable_) {
    notes.add(fmt::format("left out {}, which this user may not read", path_label(folder)));
  }
  return notes;
}

}  // namespace weightcast::io
