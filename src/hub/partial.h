#pragma once

// An unfinished download on disk, which a later run can resume.

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string_view>
#include <vector>

#include "hub/remote_file.h"
#include "io/disk.h"
#include "weightcast/tensor.h"

namespace weightcast::hub {

/// A download in progress: a file of the final size, cut into parts that each fill from their
/// start, and a journal of how full they are. After a power cut the journal may claim too much,
/// which the hash then shows.
class Partial {
 public:
  /// Goes on from what an earlier process left under names that start with `scratch`.
  Partial(const RemoteFile& file, const std::filesystem::path& scratch);

  std::size_t parts() const { return filled_.size(); }
  Range missing_from(std::size_t part) const;
  std::uint64_t inherited_bytes() const { return inherited_bytes_; }

  /// One thread at a time may write to a part, in order.
  void write(std::uint64_t offset, std::string_view bytes);

  /// Hashes the parts that are ready, unless another thread is at it, so that little is left to
  /// hash when the last byte arrives.
  void hash_ahead();

  /// Once all parts are full: checks the hash and renames the file. If it is wrong, this deletes
  /// the file and throws `HubError`.
  void publish(const std::filesystem::path& target);

 private:
  Range extent_of(std::size_t part) const;

  const RemoteFile& file_;
  std::uint64_t part_bytes_;
  std::vector<std::atomic<std::uint64_t>> filled_;
  std::filesystem::path scratch_;
  io::ResumableFile data_;
  io::ResumableFile journal_;
  std::uint64_t inherited_bytes_ = 0;
  std::mutex hashing_;
  Digest digest_;
  std::size_t hashed_parts_ = 0;
};

/// Deletes the unfinished downloads under a folder that nobody has gone on with for a week.
void discard_forgotten(const std::filesystem::path& folder);

}  // namespace weightcast::hub
