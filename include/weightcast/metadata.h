#pragma once

// A model's metadata: typed values by key, and their form as text.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace weightcast {

template <typename... Scalars>
using ScalarOrList = std::variant<Scalars..., std::vector<Scalars>...>;

/// A metadata value. Widths are kept because consumers insist on them: llama.cpp refuses a 64-bit
/// integer where it expects 32 bits.
using Value =
    ScalarOrList<std::string, bool, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t,
                 std::uint32_t, std::int32_t, std::uint64_t, std::int64_t, float, double>;

using Metadata = std::map<std::string, Value, std::less<>>;

/// A string as it is; anything else as JSON, with NaN and Infinity spelled as Python spells them.
std::string to_text(const Value& value);

/// `to_text` of the value under a key; empty if there is no such key.
std::string text_at(const Metadata& metadata, std::string_view key);

}  // namespace weightcast
