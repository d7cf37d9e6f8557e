#include "io/output/hidden.h"

#include <fmt/format.h>

#include <random>

#include "core/text/pattern.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/output/lock.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view hidden_prefix = ".weightcast-";
constexpr std::size_t digits = 16;

std::vector<fs::path> hidden_in(const fs::path& folder, std::string_view ending,
                                fs::file_type type) {
  std::vector<fs::path> paths = entries_of(folder);
  std::erase_if(paths, [&](const fs::path& path) {
    const std::string name = path_text(path.filename());
    return !name.starts_with(hidden_prefix) || !name.ends_with(ending) ||
           name.find_first_not_of("0123456789abcdef", hidden_prefix.size()) !=
               hidden_prefix.size() + digits ||
           type_of(path) != type;
  });
  return paths;
}

/// In a shared folder, what another user left is that user's. A file system that has no owners
/// gives everything to the folder's.
bool is_ours(const fs::path& path) {
  const FileStatus entry = entry_status(path);
  if (entry.error) return false;
  const FileStatus folder = target_status(parent_of(path));
  const std::uint32_t owner = entry.ownership.user;
  return !folder.error && (owner == current_user() || owner == folder.ownership.user);
}

}  // namespace

fs::path hidden_name_in(const fs::path& folder, std::string_view ending) {
  std::random_device random;
  return folder / fmt::format("{}{:08x}{:08x}{}", hidden_prefix, random(), random(), ending);
}

bool is_work_in_progress(std::string_view path) {
  static const Pattern name(R"((^|/)\.weightcast(-[0-9a-f]{16}\.[a-z-]+|\.lock)(/|$))");
  return name.found_in(path);
}

std::vector<fs::path> hidden_folders_in(const fs::path& folder, std::string_view ending) {
  return hidden_in(folder, ending, fs::file_type::directory);
}

// Until it is locked, a new folder looks abandoned, and another job may sweep it away.
HiddenFolder::HiddenFolder(const fs::path& parent, std::string_view ending) {
  for (;;) {
    path_ = hidden_name_in(parent, ending);
    fail_on(make_private_folder(path_), "write in", parent);
    lock_ = open_lock_file(path_ / folder_lock_name);
    if (lock_.is_open()) {
      if (try_lock(lock_, path_ / folder_lock_name) != Locking::busy) return;
    } else if (lock_.error() != std::errc::no_such_file_or_directory) {
      discard_empty_folder(path_);
      fail_system("write in", parent, lock_.error());
    }
  }
}

std::vector<HiddenFolder> HiddenFolder::abandoned_in(const fs::path& parent,
                                                     std::string_view ending) {
  std::vector<HiddenFolder> found;
  for (const fs::path& path : hidden_folders_in(parent, ending)) {
    if (!is_ours(path)) continue;
    restore_private_folder(path);
    Descriptor lock = open_lock_file(path / folder_lock_name);
    if (lock.is_open() && try_lock(lock, path / folder_lock_name) == Locking::taken) {
      found.push_back(HiddenFolder(path, std::move(lock)));
    }
  }
  return found;
}

// The lock goes last, and is closed first, since NFS keeps a deleted file while it is open.
void HiddenFolder::remove() {
  for (const fs::path& entry : entries_of(path_)) {
    if (entry.filename() != folder_lock_name) remove_tree(entry);
  }
  discard_file(path_ / folder_lock_name);
  lock_ = Descriptor();
  discard_empty_folder(path_);
}

void sweep(const fs::path& folder) {
  for (HiddenFolder& left : HiddenFolder::abandoned_in(folder, partial_ending)) left.remove();
  for (const fs::path& path : hidden_in(folder, partial_ending, fs::file_type::regular)) {
    const Descriptor file(path, OpenTo::probe);
    if (is_ours(path) && file.lock_shared() == Locking::taken) discard_file(path);
  }
  const fs::path lock = folder / folder_lock_name;
  if (type_of(lock) != fs::file_type::regular) return;
  const Descriptor file = open_lock_file(lock);
  if (try_lock(file, lock) == Locking::taken) discard_file(lock);
}

void sweep_tree(const fs::path& folder) {
  sweep(folder);
  for (const fs::path& entry : entries_of(folder)) {
    if (type_of(entry) == fs::file_type::directory) sweep_tree(entry);
  }
}

}  // namespace weightcast::io
