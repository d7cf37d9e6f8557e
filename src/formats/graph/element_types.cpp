#include "formats/graph/element_types.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "encodings/arithmetic.h"

namespace weightcast::graphs {
namespace {

using enum DType;

constexpr auto types = std::to_array<ElementType>({
    {"F32", 32, 1, "f32", F32},
    {"U8", 8, 2, "u8", U8},
    {"I8", 8, 3, "i8", I8},
    {"U16", 16, 4, "u16", U16},
    {"I16", 16, 5, "i16", I16},
    {"I32", 32, 6, "i32", I32},
    {"I64", 64, 7, "i64", I64},
    {"STRING", 0, 8, "string"},
    {"BOOL", 8, 9, "boolean", BOOL},
    {"F16", 16, 10, "f16", F16},
    {"F64", 64, 11, "f64", F64},
    {"U32", 32, 12, "u32", U32},
    {"U64", 64, 13, "u64", U64},
    {"C64", 64, 14, "", C64},
    {"C128", 128, 15, "", C128},
    {"BF16", 16, 16, "bf16", BF16},
    {"F8_E4M3", 8, 17, "f8e4m3", F8_E4M3},
    {"F8_E4M3FNUZ", 8, 18, "", F8_E4M3FNUZ},
    {"F8_E5M2", 8, 19, "f8e5m2", F8_E5M2},
    {"F8_E5M2FNUZ", 8, 20, "", F8_E5M2FNUZ},
    {"U4", 4, 21, "u4"},
    {"I4", 4, 22, "i4"},
    {"F4", 4, 23, "f4e2m1"},
    {"F8_E8M0", 8, 24, "f8e8m0", F8_E8M0},
    {"U2", 2, 25, ""},
    {"I2", 2, 26, ""},
    {"F6_E2M3", 6, 27, ""},
    {"F6_E3M2", 6, 28, ""},
    {"NF4", 4, 0, "nf4"},
    // OpenVINO has changed how it packs these, and a file does not say which way it went.
    {"OV_U1", 1, 0, "u1"},
    {"OV_U2", 2, 0, "u2"},
    {"OV_U3", 3, 0, "u3"},
    {"OV_U6", 6, 0, "u6"},
});

/// What each code of a packed type stands for.
const std::map<std::string_view, std::vector<float>>& code_values() {
  static const std::map<std::string_view, std::vector<float>> tables{
      {"U4", {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}},
      {"I4", {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1}},
      {"F4", {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6}},
      {"U2", {0, 1, 2, 3}},
      {"I2", {0, 1, -2, -1}},
      {"NF4",
       {-1, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F,
        -0.0910500363F, 0, 0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F, 0.440709829F,
        0.562617004F, 0.722956836F, 1}},
  };
  return tables;
}

template <typename Key, typename Column>
const ElementType* find_by(const Key& key, Column column) {
  const auto found = std::ranges::find(types, key, column);
  return found == types.end() || key == Key{} ? nullptr : &*found;
}

}  // namespace

std::uint64_t ElementType::bytes_for(const Shape& shape) const {
  return round_up(checked_multiply(checked_elements(U8, shape), bits), 8) / 8;
}

const ElementType* onnx_type(std::uint64_t number) { return find_by(number, &ElementType::onnx); }

const ElementType* openvino_type(std::string_view name) {
  return find_by(name, &ElementType::openvino);
}

const ElementType& type_named(std::string_view name) {
  const ElementType* type = find_by(name, &ElementType::name);
  if (type == nullptr) fail<UsageError>("a graph cannot hold {}", name);
  return *type;
}

Tensor values_of(const ElementType& type, const Shape& shape, const Tensor& stored) {
  if (type.dtype) return stored;
  const auto table = code_values().find(type.name);
  if (table == code_values().end()) {
    return unreadable(U8, shape, fmt::format("weightcast does not decode {}", type.name));
  }
  using encodings::Packing;
  const Tensor values = encodings::look_up(
      stored, type.bits == 4 ? Packing::low_nibble_first : Packing::low_pair_first,
      encodings::constants(table->second), shape);
  return encodings::encoded(values, {std::string(type.name), {{"weight", stored}}, false});
}

}  // namespace weightcast::graphs
