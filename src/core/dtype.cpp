// The table of element types, and their lookup by name.

#include "weightcast/dtype.h"

#include <array>
#include <limits>
#include <utility>

#include "core/text/text.h"

namespace weightcast {
namespace {

using enum DType;

// Block scales are stored as F16, which bounds what a block can hold.
constexpr double half_max = 65504;

constexpr auto table = std::to_array<DTypeInfo>({
    {BOOL, "BOOL", Kind::integer, 1, 1},
    {U8, "U8", Kind::integer, 1, 1},
    {I8, "I8", Kind::integer, 1, 1},
    {U16, "U16", Kind::integer, 1, 2},
    {I16, "I16", Kind::integer, 1, 2},
    {U32, "U32", Kind::integer, 1, 4},
    {I32, "I32", Kind::integer, 1, 4},
    {U64, "U64", Kind::integer, 1, 8},
    {I64, "I64", Kind::integer, 1, 8},
    {F64, "F64", Kind::floating, 1, 8, std::numeric_limits<double>::max()},
    {F32, "F32", Kind::floating, 1, 4, std::numeric_limits<float>::max()},
    {F16, "F16", Kind::floating, 1, 2, half_max},
    {BF16, "BF16", Kind::floating, 1, 2, 0x1.FEp127},
    {F8_E4M3, "F8_E4M3", Kind::floating, 1, 1, 448},
    {F8_E5M2, "F8_E5M2", Kind::floating, 1, 1, 57344},
    {F8_E4M3FNUZ, "F8_E4M3FNUZ", Kind::floating, 1, 1},
    {F8_E5M2FNUZ, "F8_E5M2FNUZ", Kind::floating, 1, 1},
    {F8_E8M0, "F8_E8M0", Kind::microscaling, 1, 1},
    {F6_E2M3, "F6_E2M3", Kind::microscaling, 4, 3},
    {F6_E3M2, "F6_E3M2", Kind::microscaling, 4, 3},
    {F4, "F4", Kind::microscaling, 2, 1},
    {C64, "C64", Kind::complex, 1, 8},
    {C128, "C128", Kind::complex, 1, 16},
    {Q8_0, "Q8_0", Kind::quantized, 32, 34, half_max * 127},
    {Q4_0, "Q4_0", Kind::quantized, 32, 18, half_max * 8},
    {Q4_1, "Q4_1", Kind::quantized, 32, 20, half_max},
    {Q5_0, "Q5_0", Kind::quantized, 32, 22, half_max * 16},
    {Q5_1, "Q5_1", Kind::quantized, 32, 24, half_max},
    {Q2_K, "Q2_K", Kind::quantized, 256, 84, half_max * 15},
    {Q3_K, "Q3_K", Kind::quantized, 256, 110, half_max * 31 * 4},
    {Q4_K, "Q4_K", Kind::quantized, 256, 144, half_max * 63},
    {Q5_K, "Q5_K", Kind::quantized, 256, 176, half_max * 63},
    {Q6_K, "Q6_K", Kind::quantized, 256, 210, half_max * 127 * 32},
    {Q8_1, "Q8_1", Kind::quantized, 32, 36},
    {Q8_K, "Q8_K", Kind::quantized, 256, 292},
    {Q1_0, "Q1_0", Kind::quantized, 128, 18},
    {Q2_0, "Q2_0", Kind::quantized, 64, 18},
    {TQ1_0, "TQ1_0", Kind::quantized, 256, 54},
    {TQ2_0, "TQ2_0", Kind::quantized, 256, 66},
    {MXFP4, "MXFP4", Kind::quantized, 32, 17},
    {NVFP4, "NVFP4", Kind::quantized, 64, 36},
    {IQ1_S, "IQ1_S", Kind::quantized, 256, 50},
    {IQ1_M, "IQ1_M", Kind::quantized, 256, 56},
    {IQ2_XXS, "IQ2_XXS", Kind::quantized, 256, 66},
    {IQ2_XS, "IQ2_XS", Kind::quantized, 256, 74},
    {IQ2_S, "IQ2_S", Kind::quantized, 256, 82},
    {IQ3_XXS, "IQ3_XXS", Kind::quantized, 256, 98},
    {IQ3_S, "IQ3_S", Kind::quantized, 256, 110},
    {IQ4_NL, "IQ4_NL", Kind::quantized, 32, 18, half_max * 113},
    {IQ4_XS, "IQ4_XS", Kind::quantized, 256, 136, half_max * 31 * 113},
});

constexpr bool follows_the_enumeration() {
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (static_cast<std::size_t>(table[i].dtype) != i) return false;
  }
  return true;
}
static_assert(follows_the_enumeration());

constexpr auto aliases = std::to_array<std::pair<std::string_view, DType>>({
    {"fp64", F64},
    {"float64", F64},
    {"fp32", F32},
    {"float32", F32},
    {"fp16", F16},
    {"float16", F16},
    {"bfloat16", BF16},
    {"fp8_e4m3", F8_E4M3},
    {"fp8_e4m3fn", F8_E4M3},
    {"float8_e4m3fn", F8_E4M3},
    {"fp8_e5m2", F8_E5M2},
    {"float8_e5m2", F8_E5M2},
    {"float8_e4m3fnuz", F8_E4M3FNUZ},
    {"float8_e5m2fnuz", F8_E5M2FNUZ},
});

}  // namespace

std::span<const DTypeInfo> dtypes() { return table; }

const DTypeInfo& info(DType dtype) { return table.at(static_cast<std::size_t>(dtype)); }

std::optional<DType> find_dtype(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (const DTypeInfo& row : table) {
    if (lowercase(row.name) == wanted) return row.dtype;
  }
  for (const auto& [alias, dtype] : aliases) {
    if (alias == wanted) return dtype;
  }
  return std::nullopt;
}

std::uint64_t byte_size(DType dtype, std::uint64_t elements) {
  const DTypeInfo& type = info(dtype);
  return elements / type.block_elements * type.block_bytes;
}

}  // namespace weightcast
