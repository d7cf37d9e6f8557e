#include "io/mappings.h"

#include "core/stored_tensor.h"
#include "io/file_source.h"
#include "io/zip/checked.h"

namespace weightcast::io {
namespace {

/// Null if these are not the bytes of a file, or the system refuses.
std::shared_ptr<std::byte> map_privately(const ByteSource& bytes) {
  const auto* file = dynamic_cast<const FileSource*>(&bytes);
  return file != nullptr ? file->descriptor().map_privately(file->size()) : nullptr;
}

std::uint64_t alignment_of(DType dtype) {
  const DTypeInfo& type = info(dtype);
  return type.block_elements == 1 ? type.block_bytes : 1;
}

}  // namespace

std::shared_ptr<std::byte> Mappings::claim(const Tensor& tensor) {
  std::optional<Extent> extent = extent_of(tensor);
  if (!extent || tensor.bytes() == 0) return nullptr;
  const auto member = std::dynamic_pointer_cast<const CheckedBytes>(extent->bytes);
  if (member) extent = unsliced({member->unchecked(), extent->offset});
  if (extent->offset % alignment_of(tensor.dtype()) != 0) return nullptr;
  if (!files_.contains(extent->bytes)) files_[extent->bytes] = {map_privately(*extent->bytes)};
  auto& [pages, claims] = files_[extent->bytes];
  const std::uint64_t start = extent->offset;
  const std::uint64_t end = start + tensor.bytes();
  const auto next = claims.upper_bound(start);
  if (!pages || (next != claims.end() && next->second < end)) return nullptr;
  if (member) member->check({0, member->size()});
  claims.emplace(end, start);
  return {pages, pages.get() + start};
}

}  // namespace weightcast::io
