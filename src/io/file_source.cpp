#include "io/file_source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

std::pair<std::time_t, long> modified(const struct stat& status) {
#ifdef __APPLE__
  return {status.st_mtimespec.tv_sec, status.st_mtimespec.tv_nsec};
#else
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
#endif
}

// O_NONBLOCK, or opening a pipe would wait for a writer before it could be refused.
int open_to_read(const fs::path& path) {
  return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

fs::path absolute_if_possible(const fs::path& path) {
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);
  return error ? path : whole;
}

}  // namespace

FileSource::FileSource(fs::path path, Opened opened)
    : path_(std::move(path)),
      place_(absolute_if_possible(path_)),
      kept_(opened == Opened::now ? open_to_read(path_) : -1) {
  struct stat status{};
  const bool is_known = opened == Opened::now
                            ? kept_.is_open() && ::fstat(kept_.get(), &status) == 0
                            : ::stat(path_.c_str(), &status) == 0;
  if (!is_known) fail_system("open", path_);
  if (!S_ISREG(status.st_mode)) {
    fail<IoError>("cannot read {}: it is not a regular file", path_label(path_));
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
  modified_ = modified(status);
  if (kept_.is_scarce()) kept_ = Descriptor();
}

Descriptor FileSource::descriptor() const {
  Descriptor file(kept_.is_open() ? ::fcntl(kept_.get(), F_DUPFD_CLOEXEC, 0)
                                  : open_to_read(place_));
  if (!file.is_open()) fail_system("open", path_);
  require_unchanged(file);
  return file;
}

// Inodes are compared only while the file is kept open, since some file systems renumber a file
// once nobody has it open.
bool FileSource::is_in_place() const {
  struct stat named{};
  struct stat own{};
  return ::stat(place_.c_str(), &named) == 0 && modified(named) == modified_ &&
         std::cmp_equal(named.st_size, size_) &&
         (::fstat(kept_.get(), &own) != 0 || own.st_ino == named.st_ino);
}

void FileSource::require_unchanged(const Descriptor& file) const {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return;
  if (modified(status) != modified_ || std::cmp_not_equal(status.st_size, size_)) {
    fail<IoError>("{} changed while it was being read", path_label(path_));
  }
}

void FileSource::read_inside(std::uint64_t offset, std::span<std::byte> out) const {
  const Descriptor reopened = kept_.is_open() ? Descriptor() : descriptor();
  const Descriptor& file = kept_.is_open() ? kept_ : reopened;
  file.read(offset, out, path_);
  // Transposing makes many small reads, so those check for changes at most once a millisecond.
  const Clock::time_point now = Clock::now();
  constexpr std::size_t large = 32 << 10;
  if (out.size() < large && now - last_look_.load() < std::chrono::milliseconds(1)) return;
  require_unchanged(file);
  last_look_ = now;
}

}  // namespace weightcast::io
