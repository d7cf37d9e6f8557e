#include "io/output/lock.h"

#include "core/text/text.h"
#include "io/disk.h"
#include "io/process.h"
#include "io/relay.h"

namespace weightcast::io {
namespace fs = std::filesystem;

Locking try_lock(const Descriptor& file, const fs::path& path) {
  if (const Locking result = file.lock_exclusively(); result != Locking::taken) return result;
  const FileStatus held = file.status();
  const FileStatus named = entry_status(path);
  const bool is_there = !held.error && !named.error && held.identity == named.identity;
  return is_there ? Locking::taken : Locking::busy;
}

Descriptor open_lock_file(const fs::path& path) {
  Descriptor file(path, OpenTo::lock);
  if (file.is_open()) return file;
  // Another user's lock file may not be writable, and need not be.
  if (Descriptor read_only(path, OpenTo::probe); read_only.is_open()) return read_only;
  return file;
}

FileLock::FileLock(const fs::path& path, const std::string& waiting, const Context& context) {
  constexpr double pause = 0.05;
  constexpr int pauses_before_warning = 20;
  make_folders(parent_of(path));
  for (int i = 0;; ++i) {
    file_ = open_lock_file(path);
    fail_on(file_.error(), "create", path);
    if (try_lock(file_, path) != Locking::busy) return;
    if (i == pauses_before_warning) context.warn(waiting);
    sleep(pause, context);
  }
}

FolderLock::FolderLock(const fs::path& folder)
    : path_(folder / folder_lock_name),
      lock_(path_, "waiting for another job that writes in " + path_label(folder),
            AmbientContext::get()) {}

FolderLock::~FolderLock() { discard_file(path_); }

}  // namespace weightcast::io
