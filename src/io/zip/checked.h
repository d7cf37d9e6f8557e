#pragma once

// Bytes with a CRC are checked by the reads that a job makes anyway, in whatever order they come.

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "core/byte_source.h"
#include "io/ambient.h"
#include "weightcast/context.h"
#include "weightcast/tensor.h"

namespace weightcast::io {

/// Bytes with an expected CRC. A read also checks whatever has not been read yet, and throws
/// `FormatError` on a mismatch. Under `DeferredChecks`, the rest is checked at the end of the job.
class CheckedBytes final : public ByteSource, public std::enable_shared_from_this<CheckedBytes> {
 public:
  /// Errors speak of `label`.
  CheckedBytes(SharedBytes bytes, std::uint32_t crc, std::string label);

  std::uint64_t size() const override { return bytes_->size(); }
  std::vector<Tensor> passes() const override { return bytes_->passes(); }
  const SharedBytes& unchecked() const { return bytes_; }

  /// Reads what is not yet counted in `range`. Throws if that completes a CRC that does not match.
  void check(Range range) const;

  /// Whether every byte has been counted, and the CRC matches.
  bool is_sound() const { return is_sound_; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override;

  void count(std::uint64_t offset, std::span<const std::byte> bytes) const;
  std::optional<Range> first_gap_in(Range range) const;
  void close_gap(Range piece, std::uint32_t share) const;

  SharedBytes bytes_;
  std::uint32_t expected_;
  std::string label_;
  mutable std::atomic<bool> is_sound_ = false;
  mutable std::mutex mutex_;
  /// The start of each run that is not yet counted, by its end.
  mutable std::map<std::uint64_t, std::uint64_t> gaps_;
  /// A CRC is linear, so it is the exclusive or of one share for each piece.
  mutable std::uint32_t crc_ = 0;
};

/// The source under a `CheckedBytes`; any other source is returned as it is.
SharedBytes unchecked(const SharedBytes& bytes);

/// Puts off CRC checks while it is ambient. Nothing read may be trusted until `finish` returns.
class DeferredChecks {
 public:
  void add(std::shared_ptr<const CheckedBytes> bytes);

  /// Reads the rest of whatever was read in part, and throws if any of it fails its CRC.
  void finish(const Context& context);

 private:
  std::mutex mutex_;
  std::set<std::shared_ptr<const CheckedBytes>> begun_;
  Ambient<DeferredChecks> ambient_{this};
};

}  // namespace weightcast::io
