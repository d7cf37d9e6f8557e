#pragma once

// Writing one file out of sight, and giving it its name once it is complete.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "io/os/os.h"

namespace weightcast::io {

/// A file being written that nobody else can take for a finished one. On Linux it has no name at
/// all, so even a killed process leaves nothing behind; elsewhere it has a hidden one, for `sweep`
/// to find. Destroying it before it is published deletes it.
class StagedFile {
 public:
  /// Reserves `size` zero bytes on the disk that holds `folder`, so that a full disk shows at once.
  /// Errors speak of `target`.
  StagedFile(std::filesystem::path folder, std::filesystem::path target, std::uint64_t size);
  ~StagedFile();
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;

  bool has_scarce_descriptor() const { return file_.is_scarce(); }

  /// Saves a descriptor by opening the file only for each write. The file then holds no lock, so
  /// its folder must be one that no other job sweeps.
  void close_between_writes();

  /// Many threads may write at once.
  void write(std::uint64_t offset, std::span<const std::byte> bytes);

  /// Must not be called after `close_between_writes`.
  void read(std::uint64_t offset, std::span<std::byte> out) const;

  void sync();

  /// Gives the file a name in one step, and the owner and permissions of the file at its target or,
  /// failing that, of `predecessor`.
  void publish(const std::filesystem::path& path, bool replace,
               const std::filesystem::path& predecessor = {});

  const std::filesystem::path& target() const { return target_; }

 private:
  StagedFile(std::filesystem::path folder, std::filesystem::path target);

  void give_hidden_name();

  template <typename Use>
  void with_descriptor(const Use& use);

  std::filesystem::path folder_;
  std::filesystem::path target_;
  std::filesystem::path hidden_name_;
  Descriptor file_;
  std::atomic<std::uint64_t> written_ = 0;
};

}  // namespace weightcast::io
