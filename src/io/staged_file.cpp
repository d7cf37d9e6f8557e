#include "io/staged_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "core/fail.h"
#include "io/disk.h"
#include "io/hidden.h"
#include "io/input.h"
#include "io/lock.h"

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
  if (file_.is_open()) {
    ::flock(file_.get(), LOCK_EX | LOCK_NB);  // For the moment in which it has a hidden name.
    return;
  }
  // Until it is locked, a new file looks abandoned, and another job may sweep it away.
  do {
    hidden_name_ = hidden_name_in(folder_);
    file_ = Descriptor(::open(hidden_name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666));
    if (!file_.is_open()) fail_system("create", target_);
  } while (try_lock(file_, hidden_name_) == Locking::busy);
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
  if (struct stat old{}; ::lstat(target_.c_str(), &old) == 0 && S_ISREG(old.st_mode)) {
    ::fchmod(file_.get(), old.st_mode & 0777);
  }
  give_hidden_name();
  move_file(hidden_name_, path, replace);
  hidden_name_.clear();
}

}  // namespace weightcast::io
