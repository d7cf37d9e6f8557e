#include "formats/format.h"

#include <utility>

#include "core/sizes.h"
#include "core/stored_tensor.h"

namespace weightcast {

void Layout::append(std::string_view framing) {
  pieces.push_back({bytes, byte_tensor(framing)});
  bytes = checked_add(bytes, framing.size());
}

Placement Layout::append(const Tensor& tensor) {
  return {std::exchange(bytes, checked_add(bytes, tensor.bytes()))};
}

void Layout::prepend(std::string_view header) {
  for (Piece& piece : pieces) piece.offset += header.size();
  for (Placement& place : places) place.offset += header.size();
  pieces.push_back({0, byte_tensor(header)});
  bytes += header.size();
}

}  // namespace weightcast
