#include "diffusion/words.h"

#include <utf8proc.h>

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "core/fail.h"
#include "core/text/unicode.h"

namespace weightcast::diffusion {
namespace {

enum class Class : std::uint8_t { space, letter, number, other };

struct Character {
  utf8proc_int32_t point = 0;
  std::size_t bytes = 0;
};

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

Character first_of(std::string_view text) {
  Character first;
  first.bytes = static_cast<std::size_t>(
      utf8proc_iterate(bytes_of(text), static_cast<utf8proc_ssize_t>(text.size()), &first.point));
  return first;
}

Class class_of(utf8proc_int32_t point) {
  if ((point >= '\t' && point <= '\r') || point == 0x85) return Class::space;
  switch (utf8proc_category_string(point)[0]) {
    case 'Z': return Class::space;
    case 'L': return Class::letter;
    case 'N': return Class::number;
    default: return Class::other;
  }
}

std::string composed(std::string_view text) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(bytes_of(text), static_cast<utf8proc_ssize_t>(text.size()), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  if (size < 0) fail<UsageError>("the text is not UTF-8");
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  return {result, result + size};
}

std::size_t word_length(std::string_view text) {
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(ending)) return ending.size();
  }
  const Character first = first_of(text);
  const Class kind = class_of(first.point);
  std::size_t length = first.bytes;
  while (kind != Class::number && length < text.size()) {
    const Character next = first_of(text.substr(length));
    if (class_of(next.point) != kind) break;
    length += next.bytes;
  }
  return length;
}

}  // namespace

std::string normalized(std::string_view text) {
  // The one letter whose lower case is two characters.
  constexpr utf8proc_int32_t dotted_capital_i = 0x130;
  const std::string whole = composed(text);
  std::string result;
  for (std::string_view rest = whole; !rest.empty();) {
    const auto [point, bytes] = first_of(rest);
    rest.remove_prefix(bytes);
    if (class_of(point) != Class::space) {
      result += point == dotted_capital_i ? "i\xCC\x87" : utf8_of(utf8proc_tolower(point));
    } else if (!result.ends_with(' ')) {
      result += ' ';
    }
  }
  return result;
}

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, word_length(text));
    if (word != " ") words.push_back(word);
    text.remove_prefix(word.size());
  }
  return words;
}

}  // namespace weightcast::diffusion
