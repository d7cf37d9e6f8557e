#include "io/disk.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"
#include "io/output/scratch_folder.h"
#include "io/output/staged_file.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

fs::path made_parent(const fs::path& path) {
  fs::path parent = parent_of(path);
  make_folders(parent);
  return parent;
}

Descriptor open_or_create(const fs::path& path) {
  made_parent(path);
  Descriptor file(path, OpenTo::update);
  fail_on(file.error(), "create", path);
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
    if (type_of(path) == fs::file_type::directory) {
      for (const std::string& inner : list_tree(path)) paths.push_back((name + '/').append(inner));
    } else {
      paths.push_back(name);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

fs::file_type type_of(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type();
}

fs::path parent_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  const fs::path rest = path.lexically_relative(folder).lexically_normal();
  return !rest.empty() && *rest.begin() != "..";
}

std::optional<fs::path> link_on_the_way(const fs::path& folder, const fs::path& name) {
  fs::path path = folder;
  for (const fs::path& part : name.parent_path()) {
    path /= part;
    if (type_of(path) == fs::file_type::symlink) return path;
  }
  return std::nullopt;
}

void make_folders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  fail_on(error, "create", folder);
}

void move_file(const fs::path& from, const fs::path& to, bool replace) {
  made_parent(to);
  if (!replace) {
    if (rename_if_free(from, to)) return;
    if (io::exists(to)) fail_exists(to);
  }
  fail_on(rename_over(from, to), "create", to);
}

void fail_exists(const fs::path& path) {
  fail<IoError>("{} already exists; pass --force to replace it", path_label(path));
}

// Only folders need the right to write. A file's mode is shared by its other links, and stays.
void remove_tree(const fs::path& path) {
  std::error_code ignored;
  if (type_of(path) == fs::file_type::directory) {
    fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, ignored);
    for (const fs::path& entry : entries_of(path)) remove_tree(entry);
  }
  fs::remove(path, ignored);
}

void remove_file(const fs::path& path) {
  const std::error_code error = unlink_file(path);
  if (error != std::errc::no_such_file_or_directory) fail_on(error, "remove", path);
}

void discard_file(const fs::path& path) { std::ignore = unlink_file(path); }

void write_text(const fs::path& path, std::string_view text) {
  StagedFile file(made_parent(path), path, text.size());
  file.write(0, std::as_bytes(std::span(text)));
  file.sync();
  file.publish(path, true);
}

void link(const fs::path& path, const fs::path& target, bool symbolic) {
  const fs::path folder = made_parent(path);
  // A link cannot be locked, and so is made in a folder that can.
  const ScratchFolder scratch(folder);
  const fs::path hidden = scratch.path() / "link";
  std::error_code error;
  if (symbolic) fs::create_symlink(target.lexically_relative(folder), hidden, error);
  if (!symbolic || error) {
    const fs::path original = fs::canonical(target, error);
    fs::create_hard_link(original, hidden, error);
    if (error) fs::copy_file(original, hidden, error);
  }
  fail_on(error, "create", path);
  move_file(hidden, path, true);
}

ResumableFile::ResumableFile(fs::path path, std::uint64_t size)
    : path_(std::move(path)), file_(open_or_create(path_)) {
  try {
    reserve_all(file_, size, path_);
  } catch (...) {
    // A reservation that failed can leave the disk full.
    discard_file(path_);
    throw;
  }
}

void ResumableFile::publish(const fs::path& path) const {
  fail_on(file_.sync(), "write", path_);
  made_parent(path);
  const std::error_code error = rename_over(path_, path);
  // If it is gone, a writer who raced has published it.
  if (error == std::errc::no_such_file_or_directory && io::exists(path)) return;
  fail_on(error, "create", path);
}

}  // namespace weightcast::io
