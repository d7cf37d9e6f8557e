// Open files on POSIX systems.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <tuple>

#include "io/os/posix.h"

namespace weightcast::io {
namespace fs = std::filesystem;
using posix::error_of;
using posix::uninterrupted;
namespace {

/// Anyone may read and write a new file, as far as the umask lets them.
constexpr mode_t new_file_mode = 0666;

int flags_for(OpenTo purpose) {
  switch (purpose) {
    case OpenTo::read: return O_RDONLY | O_NONBLOCK;
    case OpenTo::probe: return O_RDONLY | O_NOFOLLOW | O_NONBLOCK;
    case OpenTo::write: return O_WRONLY | O_NOFOLLOW;
    case OpenTo::create: return O_RDWR | O_CREAT | O_EXCL;
    case OpenTo::update: return O_RDWR | O_CREAT | O_NOFOLLOW;
    case OpenTo::lock: return O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK;
  }
  return O_RDONLY;
}

std::string path_in_proc(int file) { return "/proc/self/fd/" + std::to_string(file); }

template <typename Call>
std::size_t bytes_moved_by(const Call& call, std::error_code& error) {
  const ssize_t count = uninterrupted(call);
  error = error_of(count);
  return error ? 0 : static_cast<std::size_t>(count);
}

[[maybe_unused]] bool exceeds_free_space(int file, off_t size) {
  struct statvfs disk{};
  struct stat own{};
  if (::fstatvfs(file, &disk) != 0 || disk.f_blocks == 0 || ::fstat(file, &own) != 0) return false;
  const off_t wanted = size - own.st_blocks * 512;
  return std::cmp_greater(wanted, std::uint64_t{disk.f_bfree} * disk.f_frsize);
}

Locking lock_at_once(int file, int kind) {
  if (::flock(file, kind | LOCK_NB) == 0) return Locking::taken;
  return errno == EWOULDBLOCK ? Locking::busy : Locking::unsupported;
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number), error_(error_of(number)) {}

Descriptor::Descriptor(const fs::path& path, OpenTo purpose)
    : Descriptor(::open(path.c_str(), flags_for(purpose) | O_CLOEXEC, new_file_mode)) {}

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

// Naming the file later needs /proc, which a container may lack.
Descriptor Descriptor::nameless_in([[maybe_unused]] const fs::path& folder) {
#ifdef __linux__
  Descriptor file(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, new_file_mode));
  if (file.is_open() && !entry_status(path_in_proc(file.number_)).error) return file;
#endif
  return {};
}

std::error_code Descriptor::give_name(const fs::path& path) const {
  const std::string own = path_in_proc(number_);
  return error_of(::linkat(AT_FDCWD, own.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW));
}

Descriptor Descriptor::duplicate() const {
  return Descriptor(::fcntl(number_, F_DUPFD_CLOEXEC, 0));
}

FileStatus Descriptor::status() const { return posix::status_by(::fstat, number_); }

// The system always hands out the lowest free number.
bool Descriptor::is_scarce() const {
  return std::cmp_greater_equal(number_, descriptor_limit() / 2);
}

std::size_t Descriptor::read_some(std::uint64_t offset, std::span<std::byte> out,
                                  std::error_code& error) const {
  return bytes_moved_by(
      [&] { return ::pread(number_, out.data(), out.size(), static_cast<off_t>(offset)); }, error);
}

std::size_t Descriptor::write_some(std::uint64_t offset, std::span<const std::byte> bytes,
                                   std::error_code& error) const {
  return bytes_moved_by(
      [&] { return ::pwrite(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset)); },
      error);
}

std::error_code Descriptor::reserve(std::uint64_t size) const {
  const auto length = static_cast<off_t>(size);
#ifdef __linux__
  if (length > 0) {
    // Asking for too much takes all that is free until it fails, and starves other programs. A
    // file system that cannot reserve even a byte may not know its free space.
    if (exceeds_free_space(number_, length) && ::fallocate(number_, 0, 0, 1) == 0) {
      return std::make_error_code(std::errc::no_space_on_device);
    }
    const std::error_code error =
        error_of(uninterrupted([&] { return ::fallocate(number_, 0, 0, length); }));
    if (!error || means_full_disk(error)) return error;
  }
#endif
  return error_of(::ftruncate(number_, length));
}

void Descriptor::start_writeback([[maybe_unused]] std::uint64_t offset,
                                 [[maybe_unused]] std::uint64_t length) const {
#ifdef __linux__
  ::sync_file_range(number_, static_cast<off_t>(offset), static_cast<off_t>(length),
                    SYNC_FILE_RANGE_WRITE);
#endif
}

// EINVAL means that the file system has no such operation.
std::error_code Descriptor::sync() const {
  const std::error_code error = error_of(uninterrupted([&] { return ::fsync(number_); }));
  return error.value() == EINVAL ? std::error_code() : error;
}

std::error_code Descriptor::close() {
  const std::error_code error = error_of(::close(std::exchange(number_, -1)));
  return error.value() == EINTR ? std::error_code() : error;
}

Locking Descriptor::lock_exclusively() const { return lock_at_once(number_, LOCK_EX); }

Locking Descriptor::lock_shared() const { return lock_at_once(number_, LOCK_SH); }

void Descriptor::take_permissions(const Ownership& ownership) const {
  mode_t mode = static_cast<mode_t>(ownership.permissions) & 0777;
  if (::fchown(number_, static_cast<uid_t>(-1), ownership.group) != 0) {
    mode = (mode & 0707) | (mode & 0007) << 3;
  }
  ::fchmod(number_, mode);
}

void Descriptor::take_user(const Ownership& ownership) const {
  std::ignore = ::fchown(number_, ownership.user, static_cast<gid_t>(-1));
}

std::shared_ptr<std::byte> Descriptor::map_privately(std::size_t size) const {
  void* start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, number_, 0);
  if (start == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  // What is not in the page cache is then read in large pieces, and mapped as such.
  ::madvise(start, size, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(start), [size](std::byte* pages) { ::munmap(pages, size); }};
}

bool means_full_disk(std::error_code error) {
  return error.value() == ENOSPC || error.value() == EDQUOT;
}

}  // namespace weightcast::io
