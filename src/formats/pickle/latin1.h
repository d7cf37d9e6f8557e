#pragma once

// Reads array data that a pickle of protocol 2 or older holds as Latin-1 text.

#include <cstdint>

#include "core/byte_source.h"

namespace weightcast::pickle {

/// The `size` bytes whose values are the code points of UTF-8 text. Those from 0x80 on take two
/// bytes of text, so the first read scans all of it to learn where things are.
SharedBytes latin1_bytes(SharedBytes text, std::uint64_t size);

}  // namespace weightcast::pickle
