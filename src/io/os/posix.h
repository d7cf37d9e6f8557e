#pragma once

// What the POSIX files share: turning the results of system calls into the terms of os.h.

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "io/os/os.h"

namespace weightcast::io::posix {

/// The error of the call that has just returned `result`; none unless that is negative.
inline std::error_code error_of(long result) {
  return result < 0 ? std::error_code(errno, std::generic_category()) : std::error_code();
}

/// Repeats a system call that a signal interrupted.
template <typename Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// What `stat`, `lstat` or `fstat` says of a file.
template <typename File>
FileStatus status_by(int (*call)(File, struct stat*), File file) {
  struct stat status{};
  if (const std::error_code error = error_of(call(file, &status))) return {.error = error};
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  return {.is_regular = S_ISREG(status.st_mode),
          .is_folder = S_ISDIR(status.st_mode),
          .size = static_cast<std::uint64_t>(status.st_size),
          .modified = {modified.tv_sec, modified.tv_nsec},
          .identity = status.st_ino,
          .hard_links = status.st_nlink,
          .ownership = {status.st_uid, status.st_gid,
                        static_cast<std::filesystem::perms>(status.st_mode & 07777)}};
}

}  // namespace weightcast::io::posix
