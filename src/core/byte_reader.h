#pragma once

// Reading a file's header from front to back, within the limits on its size.

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/byte_order.h"
#include "core/byte_source.h"
#include "core/limits.h"

namespace weightcast {

/// A buffered cursor for parsing headers. Every length is checked against the bytes that are left
/// before anything is allocated, and all that is not skipped counts against `most_bytes`.
class ByteReader {
 public:
  explicit ByteReader(const ByteSource& source, std::uint64_t position = 0,
                      std::uint64_t most_bytes = limits::header_bytes)
      : source_(source), position_(position), passed_over_(position), most_bytes_(most_bytes) {
    source.require(position, 0);
  }

  std::uint64_t position() const { return position_; }
  std::uint64_t remaining() const { return source_.size() - position_; }

  /// How many bytes were read, and not skipped.
  std::uint64_t taken() const { return position_ - passed_over_; }

  /// The next bytes, valid until the next call.
  std::string_view take(std::uint64_t length) {
    if (length > buffered_.size()) refill(length);
    const std::string_view bytes = buffered_.substr(0, length);
    buffered_.remove_prefix(length);
    position_ += length;
    return bytes;
  }

  template <typename T>
  T number(std::endian order = std::endian::little) {
    return load<T>(take(sizeof(T)).data(), order);
  }

  void skip(std::uint64_t length);

  /// Up to the next newline, which is consumed but not returned.
  std::string line();

 private:
  void refill(std::uint64_t length);

  const ByteSource& source_;
  std::uint64_t position_;
  std::uint64_t passed_over_;
  std::uint64_t most_bytes_;
  std::string buffer_;
  std::string_view buffered_;
};

}  // namespace weightcast
