// MXFP8 and NVFP4: small floats under a scale for each short block of a row.

#include "core/fail.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/quantizers/rows.h"
#include "encodings/scheme.h"

namespace weightcast::encodings {
namespace {

using kernels::RowKind;

RowLayout tiled_layout(RowKind kind, std::uint64_t rows, std::uint64_t columns) {
  return {.format = {kind, columns}, .rows = rows, .is_tiled = true};
}

std::optional<Decoding> decode_mxfp8(Layer& layer) {
  if (layer.format() != "mxfp8" || layer.is_rotated()) return std::nullopt;
  const Shape& shape = matrix_shape(layer.weight());
  return decode_rows(layer, tiled_layout(RowKind::mxfp8, shape[0], shape[1]));
}

std::optional<Decoding> decode_nvfp4(Layer& layer) {
  if (layer.format() != "nvfp4" || layer.is_rotated()) return std::nullopt;
  const Shape& shape = matrix_shape(layer.weight());
  Decoding plain = decode_rows(layer, tiled_layout(RowKind::nvfp4, shape[0], shape[1] * 2));
  // AWQ's smoothing multiplies the layer's input, which comes to the same as scaling the columns.
  const std::optional<Tensor> smoothing = layer.take_any("pre_quant_scale");
  if (!smoothing) return plain;
  return followed_by(
      plain, [=](const Tensor& values) { return times_columns(values, *smoothing); },
      [=](const Tensor& values) { return over_columns(values, *smoothing); });
}

/// Black Forest Labs use ComfyUI's names for the other order of nibbles and for scales without
/// tiles. Their files differ only in that nothing announces a format, and each layer has an
/// `input_scale`.
std::optional<Decoding> decode_bfl_nvfp4(Layer& layer) {
  const Tensor* scales = layer.find("weight_scale");
  if (!layer.format().empty() || layer.weight().dtype() != DType::U8 || scales == nullptr ||
      !layer.has("weight_scale_2") || !layer.has("input_scale")) {
    return std::nullopt;
  }
  const Shape& shape = matrix_shape(layer.weight());
  if (layer.hints().is_for_comfyui || scales->shape() != Shape{shape[0], shape[1] / 8}) {
    fail<UnsupportedError>(
        "NVFP4 that may be ComfyUI's, but lacks the comfy_quant that would say so");
  }
  return decode_rows(
      layer,
      {{.kind = RowKind::nvfp4, .columns = shape[1] * 2, .high_nibble_first = false}, shape[0]});
}

Tensor encode_mxfp8(const Tensor& values, const Guide& guide) {
  const Shape& shape = values.shape();
  return encode_rows(values, guide, tiled_layout(RowKind::mxfp8, shape[0], shape[1]), mxfp8.name,
                     {{"format", "mxfp8"}});
}

Tensor encode_nvfp4(const Tensor& values, const Guide& guide) {
  const Shape& shape = values.shape();
  return encode_rows(values, guide, tiled_layout(RowKind::nvfp4, shape[0], shape[1]), nvfp4.name,
                     {{"format", "nvfp4"}});
}

}  // namespace

// ComfyUI would pad other shapes to these multiples, but no file records the true shape.
constinit const Scheme mxfp8{"MXFP8", decode_mxfp8, encode_mxfp8, {32, 32}, &fp8, true};
constinit const Scheme nvfp4{"NVFP4_SCALED", decode_nvfp4, encode_nvfp4, {16, 16}, &fp8, true};
constinit const Scheme bfl_nvfp4{"BFL_NVFP4", decode_bfl_nvfp4};

}  // namespace weightcast::encodings
