#include "io/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "core/fail.h"
#include "core/text.h"
#include "core/unicode.h"
#include "io/descriptor.h"
#include "io/disk.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void fail_changed(const fs::path& path) {
  fail<IoError>("{} changed while it was being read", path_label(path));
}

std::pair<time_t, long> modified(const struct stat& status) {
#ifdef __APPLE__
  return {status.st_mtimespec.tv_sec, status.st_mtimespec.tv_nsec};
#else
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
#endif
}

class FileSource final : public ByteSource {
 public:
  // O_NONBLOCK, or opening a pipe would wait for a writer before it could be refused.
  explicit FileSource(fs::path path)
      : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (!file_.is_open() || ::fstat(file_.get(), &status) != 0) fail_system("open", path_);
    if (!S_ISREG(status.st_mode)) {
      fail<IoError>("cannot read {}: it is not a regular file", path_label(path_));
    }
    size_ = static_cast<std::uint64_t>(status.st_size);
    modified_ = modified(status);
  }

  std::uint64_t size() const override { return size_; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    file_.read(offset, out, path_);
    // Transposing makes so many small reads that a look after each would show.
    const Clock::time_point now = Clock::now();
    constexpr std::size_t large = 32 << 10;
    if (out.size() < large && now - last_look_.load() < std::chrono::milliseconds(1)) return;
    struct stat status{};
    if (::fstat(file_.get(), &status) == 0 && modified(status) != modified_) fail_changed(path_);
    last_look_ = now;
  }

  using Clock = std::chrono::steady_clock;

  fs::path path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::pair<time_t, long> modified_;
  mutable std::atomic<Clock::time_point> last_look_{};
};

class LazyFile final : public ByteSource {
 public:
  LazyFile(fs::path path, FileState state) : path_(std::move(path)), state_(state) {}

  std::uint64_t size() const override { return state_.size; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    const FileSource file(path_);
    if (state_of(path_) != state_) fail_changed(path_);
    file.read(offset, out);
  }

  fs::path path_;
  FileState state_;
};

}  // namespace

SharedBytes lazy_file(const fs::path& path) {
  const std::optional<FileState> state = state_of(path);
  // Opening it says what is wrong.
  return state ? std::make_shared<LazyFile>(path, *state) : open_file(path);
}

SharedBytes open_file(const fs::path& path) { return std::make_shared<FileSource>(path); }

std::string read_text(const fs::path& path) { return read_text(FileSource(path), path); }

std::string read_text(const ByteSource& file, const fs::path& path) {
  if (file.size() > max_text_bytes) {
    fail<FormatError>("{}: {} bytes are too many for a text file (the limit is {})",
                      path_label(path), with_commas(file.size()), with_commas(max_text_bytes));
  }
  std::string bytes = file.read_string(0, file.size());
  return located(path_label(path), [&] { return as_utf8(std::move(bytes)); });
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::vector<std::string> list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    names.push_back(path_text(entry->path().filename()));
  }
  if (error) fail_system("list", folder, error.value());
  std::ranges::sort(names);
  return names;
}

}  // namespace weightcast::io
