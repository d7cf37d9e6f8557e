#include "core/text/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/text/unicode.h"

namespace weightcast {

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    if (point.value < 0) return false;
    text.remove_prefix(point.length);
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    const std::string_view bytes = text.substr(0, point.length);
    if (point.value == '\n') {
      result += "\\n";
    } else if (point.is_control() && point.value > 0xFF) {
      result += fmt::format("\\u{:04x}", point.value);
    } else if (point.is_control()) {
      for (const char byte : bytes) {
        result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
      }
    } else {
      result += bytes;
    }
    text.remove_prefix(point.length);
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::size_t end = 0;
  while (end < std::min(text.size(), longest)) end += first_code_point(text.substr(end)).length;
  return fmt::format("'{}{}'", printable(text.substr(0, end)), text.size() > end ? "..." : "");
}

std::string tensor_label(std::string_view name) { return "tensor " + quote(name); }

std::string path_label(const std::filesystem::path& path) { return printable(path_text(path)); }

std::string quote_some(std::span<const std::string> names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 3);
  std::string result;
  for (const std::string& name : names.first(shown)) {
    result += (result.empty() ? "" : ", ") + quote(name);
  }
  if (shown < names.size()) result += fmt::format(" and {} more", names.size() - shown);
  return result;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string size_text(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, units.at(unit));
}

std::string shape_text(std::span<const std::uint64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::string path_text(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

std::filesystem::path path_from_text(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

}  // namespace weightcast
