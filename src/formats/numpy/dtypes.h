#pragma once

// Translates between NumPy's type codes and `DType`.

#include <bit>
#include <optional>
#include <string>
#include <string_view>

#include "weightcast/dtype.h"

namespace weightcast::numpy {

struct ElementType {
  DType dtype;
  std::endian order = std::endian::little;
};

/// Reads a type code such as "<f4". Throws `UnsupportedError`, naming it, unless it is a number.
ElementType element_type(std::string_view code);

/// The little-endian code of a type, if NumPy has the type.
std::optional<std::string> code_of(DType dtype);

}  // namespace weightcast::numpy
