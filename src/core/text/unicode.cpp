#include "core/text/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <array>

#include "core/fail.h"

namespace weightcast {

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

std::string utf8_of(std::int32_t point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(point, bytes.data())};
}

std::string symbol_of(unsigned char byte) {
  // The bytes that are invisible in Latin-1 take the code points from 256 on, in order.
  constexpr int soft_hyphen = 0xAD;
  if (byte <= ' ') return utf8_of(256 + byte);
  if (byte >= 0x7F && byte <= 0xA0) return utf8_of(256 + 33 + (byte - 0x7F));
  return utf8_of(byte == soft_hyphen ? 256 + 33 + 34 : byte);
}

bool is_utf16(std::string_view head) {
  return head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
}

std::string as_utf8(std::string bytes) {
  if (!is_utf16(bytes)) return std::move(bytes.erase(0, bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread > 0) {
    fail<FormatError>("its UTF-16 is damaged or cut off near byte {}", bytes.size() - unread);
  }
  text.resize(text.size() - room);
  return text;
}

}  // namespace weightcast
