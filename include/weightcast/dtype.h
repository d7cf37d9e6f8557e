#pragma once

// The element types of tensors, with their names and block sizes.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace weightcast {

/// An element type, named as safetensors or ggml names it.
enum class DType : std::uint8_t {
  // clang-format off
  BOOL, U8, I8, U16, I16, U32, I32, U64, I64,
  F64, F32, F16, BF16, F8_E4M3, F8_E5M2, F8_E4M3FNUZ, F8_E5M2FNUZ,
  F8_E8M0, F6_E2M3, F6_E3M2, F4,
  C64, C128,
  Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K,
  Q8_1, Q8_K, Q1_0, Q2_0, TQ1_0, TQ2_0, MXFP4, NVFP4,
  IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, IQ4_NL, IQ4_XS,
  // clang-format on
};

enum class Kind : std::uint8_t {
  integer,       ///< Booleans too. Never cast or quantized.
  floating,      ///< Each element is a weight by itself.
  microscaling,  ///< Codes or scales that mean something only beside another tensor.
  complex,
  quantized,  ///< Blocks of codes that carry their own scales.
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  Kind kind;
  /// The smallest run of elements that fills whole bytes, and how many bytes it fills.
  std::uint32_t block_elements;
  std::uint32_t block_bytes;
  /// The largest magnitude that weightcast writes in this type; 0 if it only copies the type.
  double largest = 0;
};

/// Every type, in the order of the enumeration.
std::span<const DTypeInfo> dtypes();

const DTypeInfo& info(DType dtype);

inline std::string_view name_of(DType dtype) { return info(dtype).name; }

/// Finds a type by its name in any letter case, or by a common alias such as "fp16".
std::optional<DType> find_dtype(std::string_view name);

/// The size of `elements` values, which must fill whole blocks.
std::uint64_t byte_size(DType dtype, std::uint64_t elements);

}  // namespace weightcast
