#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace weightcast::io {

/// A private folder among the system's temporary files, deleted with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  /// Writes a file, and returns its path.
  std::filesystem::path add(const std::filesystem::path& name,
                            std::span<const std::byte> bytes) const;

 private:
  std::filesystem::path path_;
};

}  // namespace weightcast::io
