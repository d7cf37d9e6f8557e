#include "runtime/backend.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"

namespace weightcast::runtime {

std::filesystem::path moved_to(const io::ScratchFolder& folder, LoadedGraph& bytes) {
  folder.add(path_from_text(bytes.data_name), std::exchange(bytes.data, {}));
  return folder.add("graph.onnx", std::exchange(bytes.graph, {}));
}

int code_of(DType dtype, std::span<const TypeCode> codes) {
  const auto found = std::ranges::find(codes, dtype, &TypeCode::dtype);
  if (found == codes.end()) fail<UnsupportedError>("this runtime has no {}", name_of(dtype));
  return found->code;
}

Tensor copy_of(int code, std::span<const TypeCode> codes, std::span<const std::int64_t> extents,
               const void* data) {
  const auto found = std::ranges::find(codes, code, &TypeCode::code);
  if (found == codes.end()) {
    fail<UnsupportedError>("an output has the runtime's type {}, which weightcast lacks", code);
  }
  const Shape shape(extents.begin(), extents.end());
  const auto* bytes = static_cast<const std::byte*>(data);
  const std::uint64_t size = byte_size(found->dtype, checked_elements(found->dtype, shape));
  return Tensor::from_bytes(found->dtype, shape, {bytes, bytes + size});
}

}  // namespace weightcast::runtime
