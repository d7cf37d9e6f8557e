// The stack of reusable buffers behind `Scratch`.

#include "weightcast/workspace.h"

namespace weightcast {

void* Workspace::push(std::size_t bytes) {
  constexpr std::size_t alignment = 64;
  if (depth_ == buffers_.size()) buffers_.emplace_back();
  Buffer& buffer = buffers_[depth_];
  std::size_t space = bytes + alignment;
  if (buffer.capacity < space) {
    buffer = {};  // Freed first, so that the old and the new never add up.
    buffer = {std::make_unique_for_overwrite<std::byte[]>(space), space};
  }
  ++depth_;
  void* start = buffer.memory.get();
  return std::align(alignment, bytes, start, space);
}

}  // namespace weightcast
