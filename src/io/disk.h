#pragma once

// What it takes to keep a folder that other processes use at the same time.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/descriptor.h"
#include "weightcast/context.h"

namespace weightcast::io {

struct FileState {
  std::uint64_t size = 0;
  double modified = 0;  ///< In seconds since 1970.

  bool operator==(const FileState&) const = default;
};

/// Of a regular file, or of the one that a link leads to.
std::optional<FileState> state_of(const std::filesystem::path& path);

/// Everything under a folder but folders, as sorted relative paths with "/". Links to folders are
/// listed, and not followed.
std::vector<std::string> list_tree(const std::filesystem::path& folder);

void make_folders(const std::filesystem::path& folder);

/// A missing file is no error.
void remove_file(const std::filesystem::path& path);

/// These make the folders on the way, and replace what is at `path` in one step.
void write_text(const std::filesystem::path& path, std::string_view text);
/// A relative symbolic link where that is allowed and possible, else a hard link or a copy.
void link(const std::filesystem::path& path, const std::filesystem::path& target, bool symbolic);

/// An flock(2) lock. Some file systems grant it to everyone, so it may only save work.
class FileLock {
 public:
  /// Warns with `waiting` if another holds it for long.
  FileLock(const std::filesystem::path& path, const std::string& waiting, const Context& context);

 private:
  Descriptor file_;
};

/// A file of a fixed size that is filled in any order, and outlives the process. It is never
/// emptied, so writers who race store the same bytes.
class ResumableFile {
 public:
  /// Creates it, full of zeros, if it is not there.
  ResumableFile(std::filesystem::path path, std::uint64_t size);

  void read(std::uint64_t offset, std::span<std::byte> out) const {
    file_.read(offset, out, path_);
  }
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const {
    file_.write(offset, bytes, path_);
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
