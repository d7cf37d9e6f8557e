#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "hub/store.h"
#include "weightcast/context.h"

namespace weightcast::hub {

/// A folder of the user's, with files under their own names. As in huggingface_hub,
/// .cache/huggingface/download/PATH.metadata says of each what was downloaded and when.
class PlainFolder final : public Store {
 public:
  PlainFolder(std::filesystem::path folder, std::string commit)
      : folder_(std::move(folder)), commit_(std::move(commit)) {}

  /// Throws if downloading the file would destroy one that no download put there.
  void check_replaceable(const RemoteFile& file, const Context& context) const;

  bool holds(const RemoteFile& file) const override;
  Slot slot_for(const RemoteFile& file) const override;
  void record(const RemoteFile& file, bool is_new) const override;

 private:
  std::filesystem::path target(const RemoteFile& file) const;
  std::filesystem::path bookkeeping(const std::string& name) const;
  std::filesystem::path metadata(const RemoteFile& file) const;

  struct Record {
    std::string hash;
    double time = 0;
  };

  /// Of what was last downloaded to the file's path; the hash is empty if nothing was.
  Record record_of(const RemoteFile& file) const;

  std::filesystem::path folder_;
  std::string commit_;
};

}  // namespace weightcast::hub
