#pragma once

// Listing, moving, linking and deleting files in folders that other processes use at the same time.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/descriptor.h"

namespace weightcast::io {

struct FileState {
  std::uint64_t size = 0;
  double modified = 0;  ///< In seconds since 1970.

  bool operator==(const FileState&) const = default;
};

/// The state of a regular file, following links; nothing if there is no such file.
std::optional<FileState> state_of(const std::filesystem::path& path);

/// Everything under a folder but folders, as sorted relative paths with "/". Links to folders are
/// listed, and not followed.
std::vector<std::string> list_tree(const std::filesystem::path& folder);

/// The paths of what is in a folder, in no order; none if it cannot be listed.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

/// The type of the entry itself, and not of what a link leads to.
std::filesystem::file_type type_of(const std::filesystem::path& path);

/// The folder that holds `path`; "." for a bare name.
std::filesystem::path parent_of(const std::filesystem::path& path);

/// Whether `path` is `folder` or lies under it, by their text.
bool lies_in(const std::filesystem::path& path, const std::filesystem::path& folder);

/// The first link among the folders between `folder` and the file `name` under it.
std::optional<std::filesystem::path> link_on_the_way(const std::filesystem::path& folder,
                                                     const std::filesystem::path& name);

void make_folders(const std::filesystem::path& folder);

/// Renames in one step, and makes the folders on the way. Unless `replace` is set, it throws if
/// `to` exists.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to, bool replace);

[[noreturn]] void fail_exists(const std::filesystem::path& path);

/// Deletes what it can, read-only or not. A link is deleted, and never followed.
void remove_tree(const std::filesystem::path& path);

/// A missing file is no error.
void remove_file(const std::filesystem::path& path);

/// Deletes a file if it can.
void discard_file(const std::filesystem::path& path);

/// These make the folders on the way, and replace what is at `path` in one step.
void write_text(const std::filesystem::path& path, std::string_view text);
/// A relative symbolic link where that is allowed and possible, else a hard link or a copy.
void link(const std::filesystem::path& path, const std::filesystem::path& target, bool symbolic);

/// A file of a fixed size that is filled in any order, and outlives the process. It is never
/// emptied, so writers who race store the same bytes.
class ResumableFile {
 public:
  /// Creates it, full of zeros, if it is not there.
  ResumableFile(std::filesystem::path path, std::uint64_t size);

  void read(std::uint64_t offset, std::span<std::byte> out) const {
    read_all(file_, offset, out, path_);
  }
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const {
    write_all(file_, offset, bytes, path_);
  }
  void start_writeback(std::uint64_t offset, std::uint64_t length) const {
    file_.start_writeback(offset, length);
  }

  /// Waits for the disk, and then gives the file its final name.
  void publish(const std::filesystem::path& path) const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace weightcast::io
