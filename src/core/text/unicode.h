#pragma once

// Decoding UTF-8, and converting UTF-16 files to it.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace weightcast {

struct CodePoint {
  std::int32_t value = -1;  ///< Negative for a byte that is not UTF-8.
  std::size_t length = 1;

  /// Whether it is a stray byte, acts on a terminal, breaks a line or reorders the text around it.
  bool is_control() const;
};

/// Decodes the first character of `text`, which must not be empty.
CodePoint first_code_point(std::string_view text);

std::string utf8_of(std::int32_t point);

/// The visible character by which byte-level BPE tokenizers spell a byte.
std::string symbol_of(unsigned char byte);

/// Whether a file starts with the byte-order mark of UTF-16.
bool is_utf16(std::string_view head);

/// A text file's contents as UTF-8 without a byte-order mark. Throws `FormatError` for damaged
/// UTF-16.
std::string as_utf8(std::string bytes);

}  // namespace weightcast
