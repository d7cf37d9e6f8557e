#include "core/sizes.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {

std::uint64_t checked_add(std::uint64_t a, std::uint64_t b) {
  if (a > max_size || b > max_size - a) fail<FormatError>("impossible size: {} + {}", a, b);
  return a + b;
}

std::uint64_t checked_multiply(std::uint64_t a, std::uint64_t b) {
  if (a != 0 && b > max_size / a) fail<FormatError>("impossible size: {} x {}", a, b);
  return a * b;
}

std::uint64_t checked_elements(DType dtype, std::span<const std::uint64_t> shape) {
  if (shape.size() > max_rank) {
    fail<FormatError>("impossible shape: {} dimensions (the limit is {})", shape.size(), max_rank);
  }
  const DTypeInfo& type = info(dtype);
  // Zero extents are passed over, so that they cannot hide an overflow among the others.
  std::uint64_t product = 1;
  for (const std::uint64_t extent : shape) {
    if (extent > max_size / type.block_bytes / product) {
      fail<FormatError>("impossible size: shape {} overflows", shape_text(shape));
    }
    product *= std::max<std::uint64_t>(extent, 1);
  }
  const std::uint64_t elements = std::ranges::count(shape, 0U) > 0 ? 0 : product;
  if (elements % type.block_elements != 0) {
    fail<FormatError>("shape {} does not fill whole {} blocks of {} elements", shape_text(shape),
                      type.name, type.block_elements);
  }
  return elements;
}

}  // namespace weightcast
