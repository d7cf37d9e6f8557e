#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <utility>

#include "hub/store.h"
#include "weightcast/context.h"

namespace weightcast::hub {

/// A folder of the user's, with files under their own names. As in huggingface_hub,
/// .cache/huggingface/download/PATH.metadata says of each what was downloaded and when.
///
/// In an update, files are held back until all have come, so that no interruption mixes revisions.
class PlainFolder final : public Store {
 public:
  PlainFolder(std::filesystem::path folder, std::string commit)
      : folder_(std::move(folder)), commit_(std::move(commit)) {}

  /// Throws if downloading the file would destroy one that no download put there.
  void check_replaceable(const RemoteFile& file, const Context& context) const;

  /// Before downloading these, finds out whether that is an update.
  void expect(std::span<const RemoteFile> files);

  /// Of a file that it holds.
  std::filesystem::path location(const RemoteFile& file) const;

  /// Puts in place, as one, those of the files that were held back.
  void release(std::span<const RemoteFile> files) const;

  std::filesystem::path own_folder() const override { return bookkeeping(""); }
  bool holds(const RemoteFile& file) const override;
  Slot slot_for(const RemoteFile& file) const override;
  void record(const RemoteFile& file, bool is_new) const override;

 private:
  std::filesystem::path target(const RemoteFile& file) const;
  std::filesystem::path bookkeeping(const std::string& name) const;
  std::filesystem::path metadata(const RemoteFile& file) const;
  std::filesystem::path scratch(const RemoteFile& file) const;
  std::filesystem::path held_back(const RemoteFile& file) const;
  bool is_in_place(const RemoteFile& file) const;

  struct Record {
    std::string hash;
    double time = 0;
  };

  /// Of what was last downloaded to the file's path; the hash is empty if nothing was.
  Record record_of(const RemoteFile& file) const;

  std::filesystem::path folder_;
  std::string commit_;
  bool is_update_ = false;
};

}  // namespace weightcast::hub
