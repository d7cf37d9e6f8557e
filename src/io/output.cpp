#include "io/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "core/fail.h"
#include "core/text.h"
#include "io/disk.h"
#include "io/input.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

fs::path parent_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : fs::path(".");
}

bool makes_folder(const Destination& destination) {
  return !destination.folder.empty() && !is_folder(destination.folder);
}

/// The existing folder in which the output will appear.
fs::path home_of(const Destination& destination) {
  if (destination.folder.empty()) return parent_of(destination.files.front().path);
  return makes_folder(destination) ? parent_of(destination.folder) : destination.folder;
}

/// Makes renames durable. By now the output is in place, so a failure is not worth an error.
void sync_folder(const fs::path& folder) {
  const Descriptor handle(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (handle.is_open()) ::fsync(handle.get());
}

}  // namespace

void check(const Destination& destination) {
  const fs::path home = home_of(destination);
  if (!is_folder(home)) fail<IoError>("the output's folder {} does not exist", path_label(home));
  if (::access(home.c_str(), W_OK | X_OK) != 0) fail_system("write in", home);
  if (makes_folder(destination)) {
    if (io::exists(destination.folder)) {
      fail<IoError>("{} exists and is not a folder", path_label(destination.folder));
    }
    return;
  }
  if (!destination.folder.empty() && !destination.replace && !list_folder(home).empty()) {
    fail<IoError>("the folder {} is not empty; pass --force to write into it", path_label(home));
  }
  for (const Destination::File& file : destination.files) {
    std::error_code ignored;
    const fs::file_status status = fs::status(file.path, ignored);
    if (fs::is_directory(status)) {
      fail<IoError>("{} is a folder; end it with / to write into it", path_label(file.path));
    }
    if (fs::is_other(status)) {
      fail<IoError>("cannot write {}: it is not a regular file", path_label(file.path));
    }
    if (!destination.replace && io::exists(file.path)) fail_exists(file.path);
  }
  if (!destination.replace && !destination.superseded.empty()) {
    fail_exists(destination.superseded.front());
  }
}

Output::Output(Destination destination)
    : destination_(std::move(destination)), staging_folder_(home_of(destination_)) {
  check(destination_);
  for (const Destination::File& file : destination_.files) {
    files_.emplace_back(staging_folder_, file.path, file.bytes);
  }
}

void Output::sync() {
  for (StagedFile& file : files_) file.sync();
}

void Output::publish() {
  if (makes_folder(destination_)) {
    publish_new_folder();
  } else {
    // Whatever can fail for want of space or rights comes before the first deletion.
    for (StagedFile& file : files_) {
      make_folders(parent_of(file.target()));
      file.give_hidden_name();
    }
    for (const fs::path& path : destination_.superseded) {
      if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail_system("replace", path);
    }
    for (StagedFile& file : files_) file.publish(file.target(), destination_.replace);
  }
  sync_folder(staging_folder_);
}

void Output::publish_new_folder() {
  const fs::path hidden = hidden_name_in(staging_folder_);
  if (::mkdir(hidden.c_str(), 0777) != 0) fail_system("create", destination_.folder);
  try {
    for (StagedFile& file : files_) {
      const fs::path path = hidden / file.target().lexically_relative(destination_.folder);
      make_folders(path.parent_path());
      file.publish(path, false);
    }
    sync_folder(hidden);
    io::rename(hidden, destination_.folder, false);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(hidden, ignored);
    throw;
  }
}

}  // namespace weightcast::io
