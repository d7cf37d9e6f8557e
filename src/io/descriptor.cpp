#include "io/descriptor.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <system_error>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::io {
namespace {

[[maybe_unused]] bool exceeds_free_space(int file, off_t size) {
  struct statvfs disk{};
  struct stat own{};
  if (::fstatvfs(file, &disk) != 0 || disk.f_blocks == 0 || ::fstat(file, &own) != 0) return false;
  const off_t wanted = size - own.st_blocks * 512;
  return std::cmp_greater(wanted, std::uint64_t{disk.f_bfree} * disk.f_frsize);
}

bool allocate(int file, off_t size) {
#ifdef __linux__
  if (size > 0) {
    // Asking for too much takes all that is free until it fails, and starves other programs. A
    // file system that cannot reserve even a byte may not know its free space.
    if (exceeds_free_space(file, size) && ::fallocate(file, 0, 0, 1) == 0) {
      errno = ENOSPC;
      return false;
    }
    if (uninterrupted([&] { return ::fallocate(file, 0, 0, size); }) == 0) return true;
    if (errno == ENOSPC || errno == EDQUOT) return false;
  }
#endif
  return ::ftruncate(file, size) == 0;
}

}  // namespace

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

// The system always hands out the lowest free number.
bool Descriptor::is_scarce() const {
  return std::cmp_greater_equal(number_, descriptor_limit() / 2);
}

void Descriptor::read(std::uint64_t offset, std::span<std::byte> out,
                      const std::filesystem::path& path) const {
  while (!out.empty()) {
    const ssize_t got = uninterrupted(
        [&] { return ::pread(number_, out.data(), out.size(), static_cast<off_t>(offset)); });
    if (got < 0) fail_system("read", path);
    if (got == 0) fail<IoError>("{} became shorter while it was being read", path_label(path));
    offset += static_cast<std::uint64_t>(got);
    out = out.subspan(static_cast<std::size_t>(got));
  }
}

void Descriptor::write(std::uint64_t offset, std::span<const std::byte> bytes,
                       const std::filesystem::path& path) const {
  while (!bytes.empty()) {
    const ssize_t put = uninterrupted(
        [&] { return ::pwrite(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
    if (put < 0) fail_system("write", path);
    offset += static_cast<std::uint64_t>(put);
    bytes = bytes.subspan(static_cast<std::size_t>(put));
  }
}

void Descriptor::reserve(std::uint64_t size, const std::filesystem::path& path) const {
  if (allocate(number_, static_cast<off_t>(size))) return;
  const int error = errno;
  fail_system(fmt::format("write {} to", size_text(size)), path, error);
}

void Descriptor::sync(const std::filesystem::path& path) const {
  // EINVAL: this file system has no such operation.
  if (uninterrupted([&] { return ::fsync(number_); }) != 0 && errno != EINVAL) {
    fail_system("write", path);
  }
}

void Descriptor::close(const std::filesystem::path& path) {
  if (::close(std::exchange(number_, -1)) != 0 && errno != EINTR) fail_system("write", path);
}

void Descriptor::start_writeback([[maybe_unused]] std::uint64_t offset,
                                 [[maybe_unused]] std::uint64_t length) const {
#ifdef __linux__
  ::sync_file_range(number_, static_cast<off_t>(offset), static_cast<off_t>(length),
                    SYNC_FILE_RANGE_WRITE);
#endif
}

std::uint64_t descriptor_limit() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

void fail_system(std::string_view action, const std::filesystem::path& path, int error) {
  const bool is_full = error == ENOSPC || error == EDQUOT;
  fail<IoError>("cannot {} {}: {}{}", action, path_label(path),
                std::generic_category().message(error),
                is_full ? ". The disk is full: free some space, or write to another one" : "");
}

}  // namespace weightcast::io
