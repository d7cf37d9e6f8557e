#include "io/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/text.h"
#include "io/descriptor.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t largest_text = std::uint64_t{256} << 20;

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
  }

  std::uint64_t size() const override { return size_; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    file_.read(offset, out, path_);
  }

  fs::path path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

class LazyFile final : public ByteSource {
 public:
  LazyFile(fs::path path, std::uint64_t size) : path_(std::move(path)), size_(size) {}

  std::uint64_t size() const override { return size_; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    const FileSource file(path_);
    if (file.size() != size_) {
      fail<IoError>("{} changed while it was being read", path_label(path_));
    }
    file.read(offset, out);
  }

  fs::path path_;
  std::uint64_t size_;
};

}  // namespace

SharedBytes lazy_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) fail_system("open", path, error.value());
  return std::make_shared<LazyFile>(path, size);
}

SharedBytes open_file(const fs::path& path) { return std::make_shared<FileSource>(path); }

std::string read_text(const fs::path& path) { return read_text(FileSource(path), path); }

std::string read_text(const ByteSource& file, const fs::path& path) {
  if (file.size() > largest_text) {
    fail<FormatError>("{}: {} is too large for a text file", path_label(path),
                      size_text(file.size()));
  }
  std::string text = file.read_string(0, file.size());
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail<FormatError>("{}: the text is UTF-16; save it as UTF-8", path_label(path));
  }
  return text;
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
