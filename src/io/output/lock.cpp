#include "io/output/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/text/text.h"
#include "io/disk.h"
#include "io/process.h"
#include "io/relay.h"

namespace weightcast::io {
namespace fs = std::filesystem;

Locking try_lock(const Descriptor& file, const fs::path& path) {
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? Locking::busy : Locking::unsupported;
  }
  struct stat held{};
  struct stat named{};
  const bool is_there = ::fstat(file.get(), &held) == 0 && ::lstat(path.c_str(), &named) == 0 &&
                        held.st_ino == named.st_ino;
  return is_there ? Locking::taken : Locking::busy;
}

Descriptor open_lock_file(const fs::path& path) {
  constexpr int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  Descriptor file(::open(path.c_str(), flags | O_RDWR | O_CREAT, 0666));
  if (file.is_open()) return file;
  // Another user's lock file may not be writable, and need not be.
  const int reason = errno;
  file = Descriptor(::open(path.c_str(), flags | O_RDONLY));
  errno = reason;
  return file;
}

FileLock::FileLock(const fs::path& path, const std::string& waiting, const Context& context) {
  constexpr double pause = 0.05;
  constexpr int pauses_before_warning = 20;
  make_folders(parent_of(path));
  for (int i = 0;; ++i) {
    file_ = open_lock_file(path);
    if (!file_.is_open()) fail_system("create", path);
    if (try_lock(file_, path) != Locking::busy) return;
    if (i == pauses_before_warning) context.warn(waiting);
    sleep(pause, context);
  }
}

FolderLock::FolderLock(const fs::path& folder)
    : path_(folder / folder_lock_name),
      lock_(path_, "waiting for another job that writes in " + path_label(folder),
            AmbientContext::get()) {}

FolderLock::~FolderLock() { ::unlink(path_.c_str()); }

}  // namespace weightcast::io
