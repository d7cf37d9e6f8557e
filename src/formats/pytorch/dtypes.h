#pragma once

// PyTorch's names for each type and for its storage class.

#include <array>
#include <string_view>

#include "weightcast/dtype.h"

namespace weightcast::pytorch {

struct TorchType {
  DType dtype;
  std::string_view name;
  /// Newer types have no storage class: their storage is untyped, and counted in bytes.
  std::string_view storage{};
};

inline constexpr auto torch_types = std::to_array<TorchType>({
    {DType::F64, "float64", "DoubleStorage"},
    {DType::F32, "float32", "FloatStorage"},
    {DType::F16, "float16", "HalfStorage"},
    {DType::BF16, "bfloat16", "BFloat16Storage"},
    {DType::I64, "int64", "LongStorage"},
    {DType::I32, "int32", "IntStorage"},
    {DType::I16, "int16", "ShortStorage"},
    {DType::I8, "int8", "CharStorage"},
    {DType::U8, "uint8", "ByteStorage"},
    {DType::BOOL, "bool", "BoolStorage"},
    {DType::C64, "complex64", "ComplexFloatStorage"},
    {DType::C128, "complex128", "ComplexDoubleStorage"},
    {DType::U16, "uint16"},
    {DType::U32, "uint32"},
    {DType::U64, "uint64"},
    {DType::F8_E4M3, "float8_e4m3fn"},
    {DType::F8_E5M2, "float8_e5m2"},
    {DType::F8_E4M3FNUZ, "float8_e4m3fnuz"},
    {DType::F8_E5M2FNUZ, "float8_e5m2fnuz"},
    {DType::F8_E8M0, "float8_e8m0fnu"},
    // An element of this one is two F4 values, so its last extent is half of ours.
    {DType::F4, "float4_e2m1fn_x2"},
});

}  // namespace weightcast::pytorch
