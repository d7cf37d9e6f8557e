#pragma once

// How much one file may ask for. Each limit is well above real files, and docs/limits.md states it.
// Readers check a limit before they spend what it guards, so that a refusal is cheap.

#include <cstdint>
#include <string_view>

namespace weightcast::limits {

/// The most bytes of a file that are not tensor values, as in the safetensors library.
inline constexpr std::uint64_t header_bytes = 100'000'000;
/// A config, an index, a tokenizer or a card: three times the largest tokenizers.
inline constexpr std::uint64_t text_bytes = header_bytes;
/// One name, string or attribute.
inline constexpr std::uint64_t field_bytes = std::uint64_t{64} << 20;
inline constexpr std::uint64_t tensors = 250'000;
/// The steps of a pickle, the fields of a protobuf message, the tags and attributes of XML.
inline constexpr std::uint64_t items = 8'000'000;
inline constexpr std::uint64_t json_depth = 100;
/// The largest tokenizers have two million values.
inline constexpr std::uint64_t json_values = 10'000'000;

/// A parser that learns its count of items only at the end builds this many, and then counts the
/// rest without building them. Real files rarely get so far, and so are read once.
inline constexpr std::uint64_t items_before_counting = 200'000;

[[noreturn]] void fail_past(std::uint64_t limit, std::string_view noun);

/// Throws `FormatError` if there are more of something than `limit`.
inline void check(std::uint64_t count, std::uint64_t limit, std::string_view noun) {
  if (count > limit) fail_past(limit, noun);
}

/// Throws `FormatError` if compression, zero strides or sharing make too much of `stored` bytes.
void check_expansion(std::uint64_t stored, std::uint64_t expanded);

}  // namespace weightcast::limits
