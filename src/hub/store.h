#pragma once

// What a download needs of its destination. `Cache` and `PlainFolder` implement it.

#include <filesystem>

#include "hub/remote_file.h"

namespace weightcast::hub {

/// Somewhere to download the files of one commit to.
class Store {
 public:
  struct Slot {
    std::filesystem::path lock;
    /// The start of the names of unfinished files.
    std::filesystem::path scratch;
    std::filesystem::path target;
  };

  virtual ~Store() = default;

  /// The folder that only downloads write in.
  virtual std::filesystem::path own_folder() const = 0;

  virtual bool holds(const RemoteFile& file) const = 0;

  /// Prepares the store for downloading a file, and returns the paths to use.
  virtual Slot slot_for(const RemoteFile& file) const = 0;

  /// Does the bookkeeping for a file that it holds. `is_new` if it has just been downloaded.
  virtual void record(const RemoteFile& file, bool is_new) const = 0;
};

}  // namespace weightcast::hub
