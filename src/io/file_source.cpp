#include "io/file_source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/fail.h"
#include "core/text.h"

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

}  // namespace

void fail_changed(const fs::path& path) {
  fail<IoError>("{} changed while it was being read", path_label(path));
}

// O_NONBLOCK, or opening a pipe would wait for a writer before it could be refused.
FileSource::FileSource(fs::path path)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!file_.is_open() || ::fstat(file_.get(), &status) != 0) fail_system("open", path_);
  if (!S_ISREG(status.st_mode)) {
    fail<IoError>("cannot read {}: it is not a regular file", path_label(path_));
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
  modified_ = modified(status);
}

void FileSource::require_unchanged() const {
  struct stat status{};
  if (::fstat(file_.get(), &status) != 0) return;
  if (modified(status) != modified_ || std::cmp_less(status.st_size, size_)) fail_changed(path_);
}

void FileSource::read_inside(std::uint64_t offset, std::span<std::byte> out) const {
  file_.read(offset, out, path_);
  // Transposing makes so many small reads that a look after each would show.
  const Clock::time_point now = Clock::now();
  constexpr std::size_t large = 32 << 10;
  if (out.size() < large && now - last_look_.load() < std::chrono::milliseconds(1)) return;
  require_unchanged();
  last_look_ = now;
}

}  // namespace weightcast::io
