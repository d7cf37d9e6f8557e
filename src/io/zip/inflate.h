#pragma once

// Random access to the deflated members of a zip archive, through a temporary file.

#include <cstdint>
#include <memory>

#include "core/byte_source.h"

namespace weightcast::io {

/// A temporary file that the members of one archive are inflated into.
class Spill;
std::shared_ptr<Spill> make_spill();

/// A deflate stream as bytes that can be read at any offset. Its start, where headers are, is
/// inflated on demand. The first read beyond that inflates all of it into the spill, once.
SharedBytes inflated(SharedBytes deflated, std::uint64_t size, std::shared_ptr<Spill> spill);

}  // namespace weightcast::io
