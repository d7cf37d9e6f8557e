#include "io/output/staged_file.h"

#include <utility>

#include "io/disk.h"
#include "io/input.h"
#include "io/output/hidden.h"
#include "io/output/lock.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t writeback_interval = std::uint64_t{16} << 20;

}  // namespace

StagedFile::StagedFile(fs::path folder, fs::path target)
    : folder_(std::move(folder)),
      target_(std::move(target)),
      file_(Descriptor::nameless_in(folder_)) {
  if (file_.is_open()) {
    file_.lock_exclusively();  // For the moment in which it has a hidden name.
    return;
  }
  // Until it is locked, a new file looks abandoned, and another job may sweep it away.
  do {
    hidden_name_ = hidden_name_in(folder_);
    file_ = Descriptor(hidden_name_, OpenTo::create);
    fail_on(file_.error(), "create", target_);
  } while (try_lock(file_, hidden_name_) == Locking::busy);
}

// Delegating makes the destructor run, and delete the file, if reserving fails.
StagedFile::StagedFile(fs::path folder, fs::path target, std::uint64_t size)
    : StagedFile(std::move(folder), std::move(target)) {
  reserve_all(file_, size, target_);
}

StagedFile::~StagedFile() {
  if (!hidden_name_.empty()) discard_file(hidden_name_);
}

void StagedFile::close_between_writes() {
  give_hidden_name();
  fail_on(file_.close(), "write", target_);
}

template <typename Use>
void StagedFile::with_descriptor(const Use& use) {
  if (file_.is_open()) return use(file_);
  Descriptor file(hidden_name_, OpenTo::write);
  fail_on(file.error(), "write", target_);
  use(file);
  fail_on(file.close(), "write", target_);
}

void StagedFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  const std::uint64_t pending = written_.fetch_add(bytes.size()) % writeback_interval;
  with_descriptor([&](const Descriptor& file) {
    write_all(file, offset, bytes, target_);
    if (pending + bytes.size() >= writeback_interval) file.start_writeback();
  });
}

void StagedFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  read_all(file_, offset, out, target_);
}

void StagedFile::sync() {
  with_descriptor([&](const Descriptor& file) { fail_on(file.sync(), "write", target_); });
}

void StagedFile::give_hidden_name() {
  if (!hidden_name_.empty()) return;
  hidden_name_ = hidden_name_in(folder_);
  fail_on(file_.give_name(hidden_name_), "create", target_);
}

void StagedFile::publish(const fs::path& path, bool replace, const fs::path& predecessor) {
  const fs::path& former = io::exists(target_) ? target_ : predecessor;
  if (const FileStatus old = entry_status(former); old.is_regular) {
    with_descriptor([&](const Descriptor& file) {
      file.take_permissions(old.ownership);
      give_hidden_name();
      // Only root can give a file away, and may then lack the right to do the rest.
      file.take_user(old.ownership);
    });
  }
  give_hidden_name();
  move_file(hidden_name_, path, replace);
  hidden_name_.clear();
}

}  // namespace weightcast::io
