#pragma once

// A temporary folder that cleans up after itself.

#include <cstddef>
#include <filesystem>
#include <span>

#include "io/output/hidden.h"

namespace weightcast::io {

/// A private folder that is deleted with all that it holds or, after a kill, by the next `sweep`.
class ScratchFolder {
 public:
  /// Makes the folder in the system's temporary one, after sweeping what killed jobs left there.
  ScratchFolder();
  explicit ScratchFolder(const std::filesystem::path& parent) : folder_(parent, partial_ending) {}
  ~ScratchFolder() { folder_.remove(); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return folder_.path(); }

  /// Writes a file, and returns its path.
  std::filesystem::path add(const std::filesystem::path& name,
                            std::span<const std::byte> bytes) const;

 private:
  HiddenFolder folder_;
};

}  // namespace weightcast::io
