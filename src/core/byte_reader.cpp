#include "core/byte_reader.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text.h"

namespace weightcast {
namespace {

constexpr std::uint64_t read_ahead = std::uint64_t{64} << 10;

// In a file of many gigabytes a damaged length can lie inside the file and still exhaust memory.
constexpr std::uint64_t longest_field = std::uint64_t{256} << 20;

}  // namespace

void ByteReader::skip(std::uint64_t length) {
  source_.require(position_, length);
  buffered_.remove_prefix(std::min<std::uint64_t>(length, buffered_.size()));
  position_ += length;
}

std::string ByteReader::line() {
  std::string text;
  for (char c = number<char>(); c != '\n'; c = number<char>()) text += c;
  return text;
}

void ByteReader::refill(std::uint64_t length) {
  source_.require(position_, length);
  if (length > longest_field) {
    fail<FormatError>("impossible size: a header field of {} at byte {} (the limit is {})",
                      size_text(length), position_, size_text(longest_field));
  }
  buffer_ = source_.read_string(position_, std::max(length, std::min(read_ahead, remaining())));
  buffered_ = buffer_;
}

}  // namespace weightcast
