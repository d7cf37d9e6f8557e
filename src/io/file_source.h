#pragma once

// A local file as a `ByteSource` that notices when the file changes.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>

#include "core/byte_source.h"
#include "io/os/os.h"

namespace weightcast::io {

enum class Opened : std::uint8_t {
  /// Opened at once and kept open, unless descriptors are scarce.
  now,
  for_each_read
};

/// A regular file. A read that finds it rewritten or shorter throws `IoError`.
class FileSource : public ByteSource {
 public:
  explicit FileSource(std::filesystem::path path, Opened opened = Opened::now);

  std::uint64_t size() const override { return size_; }

  /// The file's absolute path, since the process may change its working folder.
  const std::filesystem::path& place() const { return place_; }

  /// A descriptor of the caller's own. Throws `IoError` if the file has changed.
  Descriptor descriptor() const;

  /// Whether its path still leads to this file, as it was.
  bool is_in_place() const;

 protected:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override;

 private:
  using Clock = std::chrono::steady_clock;

  void require_unchanged(const Descriptor& file) const;

  std::filesystem::path path_;
  std::filesystem::path place_;
  Descriptor kept_;
  std::uint64_t size_ = 0;
  FileTime modified_;
  mutable std::atomic<Clock::time_point> last_look_{};
};

}  // namespace weightcast::io
