#include "io/output/staged_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tuple>
#include <utility>

#include "core/fail.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/hidden.h"
#include "io/output/lock.h"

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

/// Replacing a private file must not make it public, nor open it to another group.
void take_permissions(const Descriptor& file, const struct stat& old) {
  mode_t mode = old.st_mode & 0777;
  if (::fchown(file.get(), static_cast<uid_t>(-1), old.st_gid) != 0) {
    mode = (mode & 0707) | (mode & 0007) << 3;
  }
  ::fchmod(file.get(), mode);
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

void StagedFile::close_between_writes() {
  give_hidden_name();
  file_.close(target_);
}

template <typename Use>
void StagedFile::with_descriptor(const Use& use) {
  if (file_.is_open()) return use(file_);
  Descriptor file(::open(hidden_name_.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
  if (!file.is_open()) fail_system("write", target_);
  use(file);
  file.close(target_);
}

void StagedFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  const std::uint64_t pending = written_.fetch_add(bytes.size()) % writeback_interval;
  with_descriptor([&](const Descriptor& file) {
    file.write(offset, bytes, target_);
    if (pending + bytes.size() >= writeback_interval) file.start_writeback();
  });
}

void StagedFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  file_.read(offset, out, target_);
}

void StagedFile::sync() {
  with_descriptor([&](const Descriptor& file) { file.sync(target_); });
}

void StagedFile::give_hidden_name() {
  if (!hidden_name_.empty()) return;
  hidden_name_ = hidden_name_in(folder_);
  if (::linkat(AT_FDCWD, path_of(file_).c_str(), AT_FDCWD, hidden_name_.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
    fail_system("create", target_);
  }
}

void StagedFile::publish(const fs::path& path, bool replace, const fs::path& predecessor) {
  struct stat old{};
  const fs::path& former = io::exists(target_) ? target_ : predecessor;
  if (::lstat(former.c_str(), &old) == 0 && S_ISREG(old.st_mode)) {
    with_descriptor([&](const Descriptor& file) {
      take_permissions(file, old);
      give_hidden_name();
      // Only root can give a file away, and may then lack the right to do the rest.
      std::ignore = ::fchown(file.get(), old.st_uid, static_cast<gid_t>(-1));
    });
  }
  give_hidden_name();
  move_file(hidden_name_, path, replace);
  hidden_name_.clear();
}

}  // namespace weightcast::io
