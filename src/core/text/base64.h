#pragma once

// Encoding and decoding Base64.

#include <string>
#include <string_view>

namespace weightcast {

std::string to_base64(std::string_view bytes);

/// Throws `FormatError` if the text is not Base64.
std::string from_base64(std::string_view text);

}  // namespace weightcast
