#pragma once

// Constants of the zip format, as PKWARE's APPNOTE defines them.

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weightcast::io::zip {

inline constexpr std::string_view local_signature = "PK\3\4";
inline constexpr std::string_view central_signature = "PK\1\2";
inline constexpr std::string_view end_signature = "PK\5\6";
inline constexpr std::string_view end64_signature = "PK\6\6";
inline constexpr std::string_view locator_signature = "PK\6\7";

inline constexpr std::size_t local_header_size = 30;
inline constexpr std::size_t central_header_size = 46;
inline constexpr std::size_t end_size = 22;
inline constexpr std::size_t end64_size = 56;
inline constexpr std::size_t locator_size = 20;
inline constexpr std::size_t longest_comment = 0xFFFF;

inline constexpr std::uint16_t zip64_extra_id = 1;
inline constexpr std::uint32_t see_zip64 = 0xFFFFFFFF;
inline constexpr std::uint16_t stored_method = 0;
inline constexpr std::uint16_t deflate_method = 8;

}  // namespace weightcast::io::zip
