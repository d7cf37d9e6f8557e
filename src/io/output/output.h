#pragma once

// Checking, writing and publishing an output, so that it appears whole or not at all.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "io/output/scratch_folder.h"
#include "io/output/staged_file.h"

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
  /// Finds the old files that must go, so that old and new are never seen as one set. This is
  /// called again at the last moment, since another job may have written there.
  std::function<std::vector<std::filesystem::path>()> superseded = [] {
    return std::vector<std::filesystem::path>();
  };
  bool replace = false;
  /// The path of the one input whose files may be replaced; empty for a model that has no path.
  std::optional<std::filesystem::path> main_input{};
};

/// Throws if writing there would fail or would destroy something unasked, such as a side input
/// of the ambient job. Touches nothing.
void check(const Destination& destination);

/// Files that appear only when all of them are complete. In an existing folder, nothing is touched
/// but files of the same names and superseded ones. Warnings go to the ambient context.
class Output {
 public:
  explicit Output(Destination destination);

  StagedFile& file(std::size_t index) { return files_[index]; }

  /// Waits for the disk. This is the last moment at which giving up changes nothing.
  void sync();

  /// If it throws, none of the new output is there.
  void publish();

 private:
  bool publish_new_folder();
  void publish_among_others();

  Destination destination_;
  /// Holds the files that are too many to keep open.
  std::optional<ScratchFolder> overflow_;
  std::deque<StagedFile> files_;
};

/// Checks, writes and publishes an output of one file.
void write_whole(const std::filesystem::path& path, std::string_view bytes, bool replace);

}  // namespace weightcast::io
