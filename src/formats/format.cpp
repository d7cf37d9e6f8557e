#include "formats/format.h"

#include <utility>

#include "core/limits.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"

namespace weightcast {

void check_limits(const Model& model, const ByteSource& file) {
  limits::check(model.tensors().size(), limits::tensors, "tensor");
  std::uint64_t bytes = 0;
  for (const NamedTensor& entry : model.tensors()) {
    const bool has_values = entry.tensor.source().obstacle().empty();
    if (has_values) bytes = checked_add(bytes, entry.tensor.stored_bytes());
  }
  limits::check_expansion(file.size(), bytes);
}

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
