#pragma once

// The CRC-32 that zip uses. The CRC of no bytes is 0.

#include <cstddef>
#include <cstdint>
#include <span>

namespace weightcast::io {

std::uint32_t continue_crc(std::uint32_t crc, std::span<const std::byte> bytes);

/// The CRC of two runs end to end, so that threads can take a run each.
std::uint32_t join_crcs(std::uint32_t first, std::uint32_t second, std::uint64_t second_length);

}  // namespace weightcast::io
