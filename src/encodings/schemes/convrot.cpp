// ComfyUI's rotated integers: INT8 and W4A4 under a scale for each row, and W3A8 to W6A8, whose
// groups decode to such INT8.

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/sizes.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/quantizers/rows.h"
#include "encodings/scheme.h"

namespace weightcast::encodings {
namespace {

using kernels::RowKind;

constexpr std::uint64_t usual_group = 16;

/// ComfyUI's names for 3 to 6 bits.
constexpr std::array grouped_formats{"w3a8_int8", "asym_w4a8_int8", "w5a8_int8", "w6a8_int8"};

std::uint64_t rotation_for(std::uint64_t columns) {
  return columns % 256 == 0 ? 256 : columns % 64 == 0 ? 64 : 16;
}

/// A stack of experts is decoded as one matrix of all their rows.
Decoding decode_stack(Layer& layer, kernels::RowFormat format,
                      std::optional<Tensor> codebook = {}) {
  Shape shape = layer.weight().shape();
  const Shape matrix{checked_elements(DType::U8, std::span(shape).first(shape.size() - 1)),
                     format.columns};
  shape.back() = format.columns;
  format.rotation = layer.rotation();
  return reshaped(decode_rows(layer, {format, matrix[0], false, std::move(codebook)}), shape);
}

bool has_rows_of_bytes(const Layer& layer) {
  return layer.weight().dtype() == DType::I8 && layer.weight().shape().size() > 1;
}

std::optional<Decoding> decode_int8_convrot(Layer& layer) {
  const Tensor* scales = layer.find("weight_scale");
  if (layer.format() != "int8_tensorwise" || !layer.is_rotated() || !has_rows_of_bytes(layer) ||
      scales == nullptr) {
    return std::nullopt;
  }
  const std::uint64_t columns = layer.weight().shape().back();
  if (scales->elements() * columns != layer.weight().elements()) return std::nullopt;
  return decode_stack(layer, {RowKind::int8, columns});
}

std::optional<Decoding> decode_w4a4(Layer& layer) {
  if (layer.format() != "convrot_w4a4" || !has_rows_of_bytes(layer)) return std::nullopt;
  return decode_stack(layer, {RowKind::int4, layer.weight().shape().back() * 2});
}

/// comfy-kitchen goes by the width of the codes, whichever of the names the layer has.
template <unsigned Bits>
std::optional<Decoding> decode_grouped(Layer& layer) {
  if (std::ranges::count(grouped_formats, layer.format()) == 0 || !has_rows_of_bytes(layer)) {
    return std::nullopt;
  }
  const Tensor* scales = layer.find("weight_s_rel");
  if (scales == nullptr || scales->shape().empty()) return std::nullopt;
  const Json& stated = layer.setting("group_size");
  const std::uint64_t group = stated.is_null() ? usual_group : stated.get<std::uint64_t>();
  const std::uint64_t columns = checked_multiply(scales->shape().back(), group);
  if (columns * Bits != layer.weight().shape().back() * 8) return std::nullopt;
  if (group != 4 && group != 8 && group % 16 != 0) fail<UnsupportedError>("groups of {}", group);
  std::optional<Tensor> codebook;
  if (Bits == 3) codebook = layer.take("weight_codebook");
  if (Bits == 4) codebook = layer.take_any("weight_codebook");
  return decode_stack(
      layer, {.kind = RowKind::grouped, .columns = columns, .grouped_bits = Bits, .group = group},
      codebook);
}

Tensor encode_int8_convrot(const Tensor& values, const Guide& guide) {
  const Shape& shape = values.shape();
  const std::uint64_t rotation = rotation_for(shape[1]);
  return encode_rows(
      values, guide, {{RowKind::int8, shape[1], rotation}, shape[0]}, int8_convrot.name,
      {{"format", "int8_tensorwise"}, {"convrot", true}, {"convrot_groupsize", rotation}});
}

template <unsigned Bits>
Tensor encode_grouped(const Tensor& values, const Guide& guide) {
  const Shape& shape = values.shape();
  const std::uint64_t rotation = rotation_for(shape[1]);
  RowLayout layout{{RowKind::grouped, shape[1], rotation, Bits, usual_group}, shape[0]};
  if (Bits == 4) layout.codebook = constants(kernels::usual_codebook_of_16);
  return encode_rows(values, guide, layout, fmt::format("W{}A8", Bits),
                     {{"format", grouped_formats[Bits - 3]},
                      {"group_size", usual_group},
                      {"convrot_groupsize", rotation}});
}

}  // namespace

constinit const Scheme int8_convrot{
    "INT8_CONVROT", decode_int8_convrot, encode_int8_convrot, {1, 16}};
constinit const Scheme w4a4{"W4A4", decode_w4a4};
constinit const Scheme w3a8{"W3A8", decode_grouped<3>};
constinit const Scheme w4a8{"W4A8", decode_grouped<4>, encode_grouped<4>, {1, 16}, &int8_convrot};
constinit const Scheme w5a8{"W5A8", decode_grouped<5>};
constinit const Scheme w6a8{"W6A8", decode_grouped<6>, encode_grouped<6>, {1, 32}, &int8_convrot};

}  // namespace weightcast::encodings
