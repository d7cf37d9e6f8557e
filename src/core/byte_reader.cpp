#include "core/byte_reader.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

constexpr std::uint64_t read_ahead = std::uint64_t{64} << 10;

// In a file of many gigabytes a damaged length can lie inside the file and still exhaust memory.
void check_field(std::uint64_t position, std::uint64_t length) {
  if (length <= limits::field_bytes) return;
  fail<FormatError>("impossible size: the header field at byte {} is over the limit of {}",
                    position, size_text(limits::field_bytes));
}

}  // namespace

void ByteReader::skip(std::uint64_t length) {
  source_.require(position_, length);
  buffered_.remove_prefix(std::min<std::uint64_t>(length, buffered_.size()));
  position_ += length;
  passed_over_ += length;
}

std::string ByteReader::line() {
  std::string text;
  while (true) {
    if (buffered_.empty()) refill(1);
    const std::size_t end = buffered_.find('\n');
    const std::string_view piece = take(std::min(end, buffered_.size()));
    check_field(position_ - piece.size() - text.size(), text.size() + piece.size());
    text += piece;
    if (end != std::string_view::npos) break;
  }
  take(1);
  return text;
}

void ByteReader::refill(std::uint64_t length) {
  source_.require(position_, length);
  check_field(position_, length);
  limits::check(taken() + length, most_bytes_, "header byte");
  buffer_ = source_.read_string(position_, std::max(length, std::min(read_ahead, remaining())));
  buffered_ = buffer_;
}

}  // namespace weightcast
