#include "io/file_source.h"

#include "core/fail.h"
#include "core/text/text.h"
#include "io/descriptor.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

fs::path absolute_if_possible(const fs::path& path) {
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);
  return error ? path : whole;
}

}  // namespace

FileSource::FileSource(fs::path path, Opened opened)
    : path_(std::move(path)),
      place_(absolute_if_possible(path_)),
      kept_(opened == Opened::now ? Descriptor(path_, OpenTo::read) : Descriptor()) {
  fail_on(kept_.error(), "open", path_);
  const FileStatus status = kept_.is_open() ? kept_.status() : target_status(path_);
  fail_on(status.error, "open", path_);
  if (!status.is_regular) {
    fail<IoError>("cannot read {}: it is not a regular file", path_label(path_));
  }
  size_ = status.size;
  modified_ = status.modified;
  if (kept_.is_scarce()) kept_ = Descriptor();
}

Descriptor FileSource::descriptor() const {
  Descriptor file = kept_.is_open() ? kept_.duplicate() : Descriptor(place_, OpenTo::read);
  fail_on(file.error(), "open", path_);
  require_unchanged(file);
  return file;
}

// Identities are compared only while the file is kept open, since some file systems renumber a file
// once nobody has it open.
bool FileSource::is_in_place() const {
  const FileStatus named = target_status(place_);
  if (named.error || named.modified != modified_ || named.size != size_) return false;
  const FileStatus own = kept_.status();
  return own.error || own.identity == named.identity;
}

void FileSource::require_unchanged(const Descriptor& file) const {
  const FileStatus status = file.status();
  if (!status.error && (status.modified != modified_ || status.size != size_)) {
    fail<IoError>("{} changed while it was being read", path_label(path_));
  }
}

void FileSource::read_inside(std::uint64_t offset, std::span<std::byte> out) const {
  const Descriptor reopened = kept_.is_open() ? Descriptor() : descriptor();
  const Descriptor& file = kept_.is_open() ? kept_ : reopened;
  read_all(file, offset, out, path_);
  // Transposing makes many small reads, so those check for changes at most once a millisecond.
  const Clock::time_point now = Clock::now();
  constexpr std::size_t large = 32 << 10;
  if (out.size() < large && now - last_look_.load() < std::chrono::milliseconds(1)) return;
  require_unchanged(file);
  last_look_ = now;
}

}  // namespace weightcast::io
