#pragma once

// Reading and writing GGUF, whose layout is:
//
// "GGUF", u32 version, u64 tensor count, u64 key count
// keys:     string, u32 value type, value
// tensors:  string, u32 rank, u64 extents (innermost first), u32 type, u64 offset into the data
// data:     from the next multiple of the alignment, each tensor padded to it
//
// A string is a u64 length and its bytes; an array is a u32 element type, a u64 count and the
// elements. Version 1 has u32 in place of every u64 but the offset.

#include <array>
#include <optional>
#include <tuple>

#include "formats/format.h"

namespace weightcast::gguf {

inline constexpr std::size_t highest_ggml_rank = 4;

inline constexpr std::string_view magic = "GGUF";
inline constexpr std::uint32_t default_alignment = 32;

inline constexpr std::string_view alignment_key = "general.alignment";
inline constexpr const char* split_number_key = "split.no";
inline constexpr const char* split_count_key = "split.count";
inline constexpr const char* split_tensors_key = "split.tensors.count";
/// ComfyUI-GGUF's record of the true shape of a tensor that is stored under another.
inline constexpr std::string_view true_shape_prefix = "comfy.gguf.orig_shape.";

/// The C++ type of each metadata type, by id.
struct Array {};
using ValueTypes =
    std::tuple<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t,
               float, bool, std::string, Array, std::uint64_t, std::int64_t, double>;

template <typename T, std::uint32_t Id = 0>
constexpr std::uint32_t value_type_id() {
  if constexpr (std::same_as<T, std::tuple_element_t<Id, ValueTypes>>) {
    return Id;
  } else {
    return value_type_id<T, Id + 1>();
  }
}

struct TensorType {
  DType dtype;
  std::uint32_t id;
  /// `general.file_type` for a file mostly of this type.
  std::optional<std::uint32_t> file_type{};
};

inline constexpr auto tensor_types = std::to_array<TensorType>({
    {DType::F32, 0, 0},      {DType::F16, 1, 1},       {DType::Q4_0, 2, 2},
    {DType::Q4_1, 3, 3},     {DType::Q5_0, 6, 8},      {DType::Q5_1, 7, 9},
    {DType::Q8_0, 8, 7},     {DType::Q8_1, 9},         {DType::Q2_K, 10, 10},
    {DType::Q3_K, 11, 11},   {DType::Q4_K, 12, 14},    {DType::Q5_K, 13, 16},
    {DType::Q6_K, 14, 18},   {DType::Q8_K, 15},        {DType::IQ2_XXS, 16, 19},
    {DType::IQ2_XS, 17, 20}, {DType::IQ3_XXS, 18, 23}, {DType::IQ1_S, 19, 24},
    {DType::IQ4_NL, 20, 25}, {DType::IQ3_S, 21, 26},   {DType::IQ2_S, 22, 28},
    {DType::IQ4_XS, 23, 30}, {DType::I8, 24},          {DType::I16, 25},
    {DType::I32, 26},        {DType::I64, 27},         {DType::F64, 28},
    {DType::IQ1_M, 29, 31},  {DType::BF16, 30, 32},    {DType::TQ1_0, 34, 36},
    {DType::TQ2_0, 35, 37},  {DType::MXFP4, 39, 38},   {DType::NVFP4, 40, 39},
    {DType::Q1_0, 41, 40},   {DType::Q2_0, 42},        {DType::F8_E4M3, 43, 42},
});

bool recognises(std::string_view head);
Model read(const Input& input);
extern const Writer writer;

}  // namespace weightcast::gguf
