#pragma once

// Downloading into an ordinary folder, as `pull --to` does.

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hub/store.h"
#include "weightcast/context.h"

namespace weightcast::hub {

/// A folder of the user's, with files under their own names. As in huggingface_hub,
/// .cache/huggingface/download/PATH.metadata says of each what was downloaded and when.
///
/// Files are held back until all have come, so that no interruption leaves part of a revision.
class PlainFolder final : public Store {
 public:
  PlainFolder(std::filesystem::path folder, std::string commit)
      : folder_(std::move(folder)), commit_(std::move(commit)) {}

  /// Throws if downloading the file would destroy one that no download put there.
  void check_replaceable(const RemoteFile& file, const Context& context) const;

  /// `is_in_place` trusts the download's record; `is_current` falls back on hashing the file.
  bool is_in_place(const RemoteFile& file) const;
  bool is_current(const RemoteFile& file, const Context& context) const;

  /// The paths of the files that downloads have put there.
  std::vector<std::string> downloads() const;
  /// The commit that a file was downloaded from; empty if it was not.
  std::string commit_of(const std::string& path) const { return record_of(path).commit; }
  bool is_as_downloaded(const std::string& path, const Context& context) const;

  std::filesystem::path target(const std::string& path) const;

  /// Where a downloaded file is: still held back, or under its own name.
  std::filesystem::path location(const RemoteFile& file) const;

  /// Puts the held-back files in place and removes the `stale` ones, as one `FileSwap`.
  void release(std::span<const RemoteFile> files, std::span<const std::string> stale) const;

  std::filesystem::path own_folder() const override { return bookkeeping(""); }
  bool holds(const RemoteFile& file) const override;
  Slot slot_for(const RemoteFile& file) const override;
  void record(const RemoteFile& file, bool is_new) const override;

 private:
  std::filesystem::path bookkeeping(const std::string& name) const;
  std::filesystem::path metadata(const std::string& path) const;
  std::filesystem::path scratch(const RemoteFile& file) const;
  std::filesystem::path held_back(const RemoteFile& file) const;

  struct Record {
    std::string commit;
    std::string hash;
    double time = 0;
  };

  /// The record of what was last downloaded to the path; the hash is empty if nothing was.
  Record record_of(const std::string& path) const;

  std::filesystem::path folder_;
  std::string commit_;
};

}  // namespace weightcast::hub
