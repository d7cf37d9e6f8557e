#include "io/staged_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <utility>

#include "core/fail.h"
#include "core/text.h"
#include "io/input.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t writeback_interval = std::uint64_t{16} << 20;

std::string path_of(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

/// Closed if the system or the file system cannot make a nameless file and name it later.
Descriptor open_nameless([[maybe_unused]] const fs::path& folder) {
#ifdef __linux__
  Descriptor file(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
  if (file.is_open() && io::exists(path_of(file))) return file;
#endif
  return Descriptor();
}

}  // namespace

StagedFile::StagedFile(fs::path folder, fs::path target)
    : folder_(std::move(folder)), target_(std::move(target)), file_(open_nameless(folder_)) {
  if (file_.is_open()) return;
  hidden_name_ = hidden_name_in(folder_);
  file_ = Descriptor(::open(hidden_name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666));
  if (!file_.is_open()) fail_system("create", target_);
}

// Delegating makes the destructor run, and delete the file, if reserving fails.
StagedFile::StagedFile(fs::path folder, fs::path target, std::uint64_t size)
    : StagedFile(std::move(folder), std::move(target)) {
  file_.reserve(size, target_);
}

StagedFile::~StagedFile() {
  if (!hidden_name_.empty()) ::unlink(hidden_name_.c_str());
}

void StagedFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  const std::uint64_t pending = written_.fetch_add(bytes.size()) % writeback_interval;
  file_.write(offset, bytes, target_);
  if (pending + bytes.size() >= writeback_interval) file_.start_writeback();
}

void StagedFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  file_.read(offset, out, target_);
}

void StagedFile::sync() { file_.sync(target_); }

void StagedFile::give_hidden_name() {
  if (!hidden_name_.empty()) return;
  hidden_name_ = hidden_name_in(folder_);
  if (::linkat(AT_FDCWD, path_of(file_).c_str(), AT_FDCWD, hidden_name_.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
    fail_system("create", target_);
  }
}

void StagedFile::publish(const fs::path& path, bool replace) {
  // Replacing a private file must not make it public.
  if (struct stat old{}; replace && ::lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode)) {
    ::fchmod(file_.get(), old.st_mode & 0777);
  }
  give_hidden_name();
  io::rename(hidden_name_, path, replace);
  hidden_name_.clear();
}

fs::path hidden_name_in(const fs::path& folder) {
  std::random_device random;
  return folder / fmt::format(".weightcast-{:08x}{:08x}.partial", random(), random());
}

void rename(const fs::path& from, const fs::path& to, bool replace) {
  if (!replace) {
#ifdef __linux__
    if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return;
#endif
    if (io::exists(to)) fail_exists(to);
  }
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_system("create", to);
}

void fail_exists(const fs::path& path) {
  fail<IoError>("{} already exists; pass --force to replace it", path_label(path));
}

}  // namespace weightcast::io
