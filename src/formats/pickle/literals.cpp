#include "formats/pickle/literals.h"

#include <utf8proc.h>

#include <array>
#include <charconv>
#include <cstring>

#include "core/byte_order.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::pickle {
namespace {

/// Nothing if the number is out of range.
template <typename T, typename... Base>
std::optional<T> parse_number(std::string_view digits, Base... base) {
  T number{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number, base...);
  if (stop != end || digits.empty()) fail<FormatError>("{} is not a number", quote(digits));
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

/// Consumes a backslash, a letter and `digits` hexadecimal digits.
std::uint32_t take_escape(std::string_view& text, std::size_t digits) {
  if (text.size() < 2 + digits) fail<FormatError>("a string ends inside an escape");
  const auto value = parse_number<std::uint32_t>(text.substr(2, digits), 16);
  text.remove_prefix(2 + digits);
  return value.value_or(0);
}

char take_char(std::string_view& text) {
  const char c = text.front();
  text.remove_prefix(1);
  return c;
}

}  // namespace

std::optional<std::int64_t> decimal_integer(std::string_view digits) {
  if (digits.ends_with('L')) digits.remove_suffix(1);
  return parse_number<std::int64_t>(digits);
}

std::optional<std::int64_t> twos_complement_integer(std::string_view bytes) {
  std::array<char, 8> extended{};
  if (bytes.size() > extended.size()) return std::nullopt;
  if (!bytes.empty() && (bytes.back() & 0x80) != 0) extended.fill('\xFF');
  bytes.copy(extended.data(), bytes.size());
  return load<std::int64_t>(extended.data());
}

double decimal_float(std::string_view digits) {
  const auto number = parse_number<double>(digits);
  if (!number) fail<FormatError>("{} is out of range", quote(digits));
  return *number;
}

std::string unquote(std::string_view repr) {
  if (repr.size() < 2 || repr.front() != repr.back()) {
    fail<FormatError>("a string lacks its quotes");
  }
  std::string_view text = repr.substr(1, repr.size() - 2);
  std::string result;
  while (!text.empty()) {
    if (text.starts_with("\\x")) {
      result += static_cast<char>(take_escape(text, 2));
    } else if (const char c = take_char(text); c != '\\' || text.empty()) {
      result += c;
    } else {
      const char escaped = take_char(text);
      const std::size_t control = std::string_view("nrt").find(escaped);
      result += control == std::string_view::npos ? escaped : "\n\r\t"[control];
    }
  }
  return result;
}

std::string unescape_unicode(std::string_view escaped) {
  std::string result;
  while (!escaped.empty()) {
    const bool is_escape = escaped.starts_with("\\u") || escaped.starts_with("\\U");
    const std::uint32_t point = is_escape ? take_escape(escaped, escaped[1] == 'u' ? 4 : 8)
                                          : static_cast<unsigned char>(take_char(escaped));
    std::array<utf8proc_uint8_t, 4> utf8{};
    const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(point), utf8.data());
    result.append(utf8.begin(), utf8.begin() + length);
  }
  return result;
}

}  // namespace weightcast::pickle
