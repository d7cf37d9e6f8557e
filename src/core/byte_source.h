#pragma once

// `ByteSource`, through which all input is read, and sources for memory and for slices.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast {

/// Bytes that can be read at any offset, by many threads at once. Formats read through this, and
/// so do not know where their input lives.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual std::uint64_t size() const = 0;

  /// Whether even a small read costs a round trip, so that it is worth putting off.
  virtual bool is_remote() const { return false; }

  /// The first passes that reading needs, such as inflating, in the form of `measured` tensors.
  virtual std::vector<Tensor> passes() const { return {}; }

  /// Fills `out`, or throws. Reading past the end is reported as a cut-off file.
  void read(std::uint64_t offset, std::span<std::byte> out) const;

  /// Checks the length against the size before it allocates.
  std::string read_string(std::uint64_t offset, std::uint64_t length) const;

  /// Throws the error for a cut-off file unless the source holds these bytes.
  void require(std::uint64_t offset, std::uint64_t length) const;

 private:
  virtual void read_inside(std::uint64_t offset, std::span<std::byte> out) const = 0;
};

using SharedBytes = std::shared_ptr<const ByteSource>;

SharedBytes memory_source(std::vector<std::byte> bytes);
SharedBytes memory_source(std::string_view text);

/// A window on part of another source.
SharedBytes slice(SharedBytes whole, std::uint64_t offset, std::uint64_t length);

/// Where a run of bytes starts.
struct Extent {
  SharedBytes bytes;
  std::uint64_t offset = 0;
};

/// Translates an extent within nested slices into one within the source they were cut from.
Extent unsliced(Extent extent);

}  // namespace weightcast
