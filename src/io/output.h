#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <vector>

#include "io/staged_file.h"

namespace weightcast::io {

struct Destination {
  struct File {
    std::filesystem::path path;
    std::uint64_t bytes;
  };

  /// The folder that is the output; empty if the files are.
  std::filesystem::path folder;
  /// In the order in which they appear, so the one that makes a set readable goes last.
  std::vector<File> files;
  /// Deleted before any of `files` appears, so that old and new are never seen as one set.
  std::vector<std::filesystem::path> superseded;
  bool replace = false;
};

/// Throws if writing there would fail or would destroy something unasked. Touches nothing.
void check(const Destination& destination);

/// Files that appear only when all of them are complete. A new folder appears in one step; in an
/// existing one, nothing is touched but files of the same names and superseded ones.
class Output {
 public:
  explicit Output(Destination destination);

  StagedFile& file(std::size_t index) { return files_[index]; }

  /// Waits for the disk. This is the last moment at which giving up changes nothing.
  void sync();

  void publish();

 private:
  void publish_new_folder();

  Destination destination_;
  std::filesystem::path staging_folder_;
  std::deque<StagedFile> files_;
};

}  // namespace weightcast::io
