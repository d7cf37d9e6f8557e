#include "core/text/unicode.h"

#include <utf8proc.h>

#include <array>
#include <optional>

#include "core/fail.h"

namespace weightcast {
namespace {

using namespace std::string_view_literals;

struct WideEncoding {
  std::string_view mark;
  std::size_t unit_bytes;
  bool is_big_endian;
};

// UTF-32LE's mark starts with UTF-16LE's, and so must be tried first.
constexpr auto marked_encodings = std::to_array<WideEncoding>({{"\xFF\xFE\0\0"sv, 4, false},
                                                               {"\0\0\xFE\xFF"sv, 4, true},
                                                               {"\xFF\xFE", 2, false},
                                                               {"\xFE\xFF", 2, true}});

/// UTF-16 without a byte-order mark is recognised by the zero byte in each ASCII character.
std::optional<WideEncoding> wide_encoding_of(std::string_view bytes) {
  for (const WideEncoding& encoding : marked_encodings) {
    if (bytes.starts_with(encoding.mark)) return encoding;
  }
  const std::string_view head = bytes.substr(0, 256);
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i + 1 < head.size(); i += 2) {
    if (head[i] == 0 && head[i + 1] == 0) return std::nullopt;
    if (head[i] == 0 || head[i + 1] == 0) ++zeros[head[i] == 0 ? 0 : 1];
  }
  // A few stray NULs do not make text UTF-16.
  if (8 * (zeros[0] + zeros[1]) <= head.size()) return std::nullopt;
  return WideEncoding{"", 2, zeros[0] > zeros[1]};
}

/// Hands `take` each character as UTF-8.
template <typename Take>
void decode(std::string_view bytes, const WideEncoding& encoding, const Take& take) {
  const std::size_t width = encoding.unit_bytes;
  std::size_t at = encoding.mark.size();
  const auto damaged = [&] {
    fail<FormatError>("its UTF-{} is damaged or cut off near byte {}", 8 * width, at);
  };
  const auto next_unit = [&] {
    if (bytes.size() - at < width) damaged();
    std::uint32_t unit = 0;
    for (std::size_t i = 0; i < width; ++i) {
      const char byte = bytes[at + (encoding.is_big_endian ? i : width - 1 - i)];
      unit = unit << 8 | static_cast<unsigned char>(byte);
    }
    at += width;
    return unit;
  };
  while (at < bytes.size()) {
    std::uint32_t value = next_unit();
    if (width == 2 && (value & 0xFC00) == 0xD800) {
      const std::uint32_t low = next_unit();
      if ((low & 0xFC00) != 0xDC00) damaged();
      value = 0x10000 + ((value & 0x3FF) << 10) + (low & 0x3FF);
    }
    if (value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) damaged();
    std::array<utf8proc_uint8_t, 4> utf8{static_cast<utf8proc_uint8_t>(value)};
    const auto length =
        value < 0x80 ? 1 : utf8proc_encode_char(static_cast<utf8proc_int32_t>(value), utf8.data());
    for (int i = 0; i < length; ++i) take(static_cast<char>(utf8[i]));
  }
}

}  // namespace

bool CodePoint::is_control() const {
  // From U+2028: two separators, then the embeddings and overrides. From U+2066: the isolates.
  return value < 0x20 || (value >= 0x7F && value <= 0x9F) || value == 0x061C || value == 0x200E ||
         value == 0x200F || (value >= 0x2028 && value <= 0x202E) ||
         (value >= 0x2066 && value <= 0x2069);
}

CodePoint first_code_point(std::string_view text) {
  CodePoint point;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &point.value);
  if (length <= 0) return {};
  point.length = static_cast<std::size_t>(length);
  return point;
}

bool is_wide_text(std::string_view head) { return wide_encoding_of(head).has_value(); }

std::string as_utf8(std::string bytes) {
  const std::optional<WideEncoding> encoding = wide_encoding_of(bytes);
  if (!encoding) {
    if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
    return bytes;
  }
  // Room for the worst case, since growing would hold two copies; unused pages cost nothing.
  std::string text;
  text.reserve(bytes.size() / 2 * 3);
  decode(bytes, *encoding, [&](char byte) { text += byte; });
  return text;
}

}  // namespace weightcast
