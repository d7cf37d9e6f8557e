#include "io/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/text.h"
#include "io/input.h"
#include "io/process.h"
#include "io/staged_file.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

fs::path made_parent(const fs::path& path) {
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  make_folders(parent);
  return parent;
}

Descriptor open_or_create(const fs::path& path) {
  made_parent(path);
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file.is_open()) fail_system("create", path);
  return file;
}

}  // namespace

std::optional<FileState> state_of(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) return std::nullopt;
  const auto modified = std::chrono::file_clock::to_sys(fs::last_write_time(path, error));
  if (error) return std::nullopt;
  return FileState{size, std::chrono::duration<double>(modified.time_since_epoch()).count()};
}

std::vector<std::string> list_tree(const fs::path& folder) {
  std::vector<std::string> paths;
  for (const std::string& name : list_folder(folder)) {
    const fs::path path = folder / path_from_text(name);
    std::error_code ignored;
    if (fs::is_directory(fs::symlink_status(path, ignored))) {
      for (const std::string& inner : list_tree(path)) paths.push_back((name + '/').append(inner));
    } else {
      paths.push_back(name);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

void make_folders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_system("create", folder, error.value());
}

void remove_file(const fs::path& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail_system("remove", path);
}

void write_text(const fs::path& path, std::string_view text) {
  StagedFile file(made_parent(path), path, text.size());
  file.write(0, std::as_bytes(std::span(text)));
  file.sync();
  file.publish(path, true);
}

void link(const fs::path& path, const fs::path& target, bool symbolic) {
  const fs::path folder = made_parent(path);
  const fs::path hidden = hidden_name_in(folder);
  std::error_code error;
  if (symbolic) fs::create_symlink(target.lexically_relative(folder), hidden, error);
  if (!symbolic || error) {
    const fs::path original = fs::canonical(target, error);
    fs::create_hard_link(original, hidden, error);
    if (error) fs::copy_file(original, hidden, error);
  }
  if (!error) fs::rename(hidden, path, error);
  // Renaming a hard link onto its twin leaves both.
  ::unlink(hidden.c_str());
  if (error) fail_system("create", path, error.value());
}

FileLock::FileLock(const fs::path& path, const std::string& waiting, const Context& context)
    : file_(::open(path.c_str(), O_RDWR | O_CLOEXEC)) {
  // Another user's lock file may not be writable, and need not be.
  if (!file_.is_open()) file_ = Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file_.is_open()) file_ = open_or_create(path);
  constexpr double pause = 0.05;
  constexpr int pauses_before_warning = 20;
  for (int i = 0; ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++i) {
    if (i == pauses_before_warning) context.warn(waiting);
    sleep(pause, context);
  }
}

ResumableFile::ResumableFile(fs::path path, std::uint64_t size)
    : path_(std::move(path)), file_(open_or_create(path_)) {
  try {
    file_.reserve(size, path_);
  } catch (...) {
    // A reservation that failed can leave the disk full.
    ::unlink(path_.c_str());
    throw;
  }
}

void ResumableFile::publish(const fs::path& path) const {
  file_.sync(path_);
  made_parent(path);
  // If it is gone, a writer who raced has published it.
  if (std::rename(path_.c_str(), path.c_str()) != 0 && !(errno == ENOENT && io::exists(path))) {
    fail_system("create", path);
  }
}

}  // namespace weightcast::io
