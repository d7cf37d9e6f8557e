#pragma once

// The element types of ONNX and OpenVINO, and the decoding of those narrower than a byte.

#include <cstdint>
#include <optional>
#include <string_view>

#include "weightcast/tensor.h"

namespace weightcast::graphs {

/// A type of ONNX or OpenVINO. Those below a byte are packed over the flat tensor.
struct ElementType {
  std::string_view name;
  unsigned bits;              ///< 0 for strings.
  std::uint64_t onnx;         ///< 0 if ONNX lacks it.
  std::string_view openvino;  ///< Empty if OpenVINO lacks it.
  /// Absent for strings and packed types, where no `DType` fits every count of elements.
  std::optional<DType> dtype{};

  std::uint64_t bytes_for(const Shape& shape) const;
};

/// These give null if there is no such type.
const ElementType* onnx_type(std::uint64_t number);
const ElementType* openvino_type(std::string_view name);

/// Throws `UsageError` if there is none.
const ElementType& type_named(std::string_view name);

/// The values of a tensor whose bytes are `stored`. A packed type reads as F32, and is known as an
/// encoding of that name.
Tensor values_of(const ElementType& type, const Shape& shape, const Tensor& stored);

}  // namespace weightcast::graphs
