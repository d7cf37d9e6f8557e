// Looking at and changing the names in folders, on POSIX systems.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "io/os/posix.h"

namespace weightcast::io {
namespace fs = std::filesystem;
using posix::error_of;

FileStatus target_status(const fs::path& path) { return posix::status_by(::stat, path.c_str()); }

FileStatus entry_status(const fs::path& path) { return posix::status_by(::lstat, path.c_str()); }

std::uint32_t current_user() { return ::geteuid(); }

bool is_denied_listing(const fs::path& folder) {
  return ::access(folder.c_str(), R_OK | X_OK) != 0 && errno == EACCES;
}

std::error_code check_writable(const fs::path& folder) {
  return error_of(::access(folder.c_str(), W_OK | X_OK));
}

std::error_code rename_over(const fs::path& from, const fs::path& to) {
  return error_of(std::rename(from.c_str(), to.c_str()));
}

#ifdef __linux__
bool rename_if_free(const fs::path& from, const fs::path& to) {
  return ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0;
}

bool exchange_folders(const fs::path& a, const fs::path& b) {
  return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}
#else
bool rename_if_free(const fs::path& /*from*/, const fs::path& /*to*/) { return false; }

bool exchange_folders(const fs::path& /*a*/, const fs::path& /*b*/) { return false; }
#endif

std::error_code hard_link(const fs::path& from, const fs::path& to) {
  return error_of(::linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), 0));
}

std::error_code unlink_file(const fs::path& path) { return error_of(::unlink(path.c_str())); }

std::error_code make_private_folder(const fs::path& folder) {
  return error_of(::mkdir(folder.c_str(), S_IRWXU));
}

void restore_private_folder(const fs::path& folder) { ::chmod(folder.c_str(), S_IRWXU); }

std::error_code set_ownership(const fs::path& path, const Ownership& ownership) {
  const std::error_code error = error_of(::chown(path.c_str(), ownership.user, ownership.group));
  if (error) return error;
  return error_of(::chmod(path.c_str(), static_cast<mode_t>(ownership.permissions)));
}

void discard_empty_folder(const fs::path& folder) { ::rmdir(folder.c_str()); }

void sync_folder(const fs::path& folder) {
  const int handle = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (handle < 0) return;
  ::fsync(handle);
  ::close(handle);
}

}  // namespace weightcast::io
