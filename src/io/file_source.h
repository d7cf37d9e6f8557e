#pragma once

#include <atomic>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <utility>

#include "core/byte_source.h"
#include "io/descriptor.h"

namespace weightcast::io {

/// An open regular file. A read that finds it rewritten or shorter throws `IoError`.
class FileSource final : public ByteSource {
 public:
  explicit FileSource(std::filesystem::path path);

  std::uint64_t size() const override { return size_; }
  const Descriptor& descriptor() const { return file_; }

  /// Throws `IoError` if the file has been written to since it was opened.
  void require_unchanged() const;

 private:
  using Clock = std::chrono::steady_clock;

  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override;

  std::filesystem::path path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::pair<std::time_t, long> modified_;
  mutable std::atomic<Clock::time_point> last_look_{};
};

[[noreturn]] void fail_changed(const std::filesystem::path& path);

}  // namespace weightcast::io
