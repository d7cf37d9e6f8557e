#pragma once

// Numbers and strings as pickles spell them. Each function throws `FormatError` on nonsense.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weightcast::pickle {

/// Nothing if the number needs more than 64 bits.
std::optional<std::int64_t> decimal_integer(std::string_view digits);
std::optional<std::int64_t> twos_complement_integer(std::string_view bytes);

double decimal_float(std::string_view digits);

/// A Python 2 str as `repr` writes it, quotes included, to its bytes.
std::string unquote(std::string_view repr);

/// Python's raw-unicode-escape encoding to UTF-8.
std::string unescape_unicode(std::string_view escaped);

}  // namespace weightcast::pickle
