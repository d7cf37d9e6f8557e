// Codes times scales, as ComfyUI, transformers, compressed-tensors and llama.cpp store them.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "encodings/affine.h"
#include "encodings/arithmetic.h"
#include "encodings/grouping.h"
#include "encodings/kept_scale.h"
#include "encodings/layer.h"
#include "encodings/methods.h"
#include "encodings/pass_over.h"
#include "encodings/quantizers/channels.h"
#include "encodings/scheme.h"
#include "encodings/spelling.h"

namespace weightcast::encodings {
namespace {

// Despite its name, weight_scale_inv multiplies like the rest.
constexpr std::array scale_names{"scale_weight", "weight_scale", "weight_scale_inv", "fp8_scale",
                                 "scale"};
constexpr std::array comfyui_formats{"float8_e4m3fn", "float8_e5m2", "int8_tensorwise"};

/// The length of the blocks that cut `extent` into `count`. Files seldom state it, and where the
/// last block is short it does not follow from the shapes, so only usual lengths are accepted.
std::uint64_t block_length(std::uint64_t extent, std::uint64_t count) {
  constexpr std::uint64_t usual = 128;
  if (count == 1) return extent;
  if (count > 0 && extent % count == 0 && std::has_single_bit(extent / count)) {
    return extent / count;
  }
  if (round_up(extent, usual) / usual == count) return usual;
  fail<UnsupportedError>("scales for blocks of unknown size ({} across {} weights)", count, extent);
}

Scaling scaling_by_shape(const Tensor& codes, const Tensor& scales, const Hints& hints) {
  if (info(scales.dtype()).kind == Kind::integer) {
    fail<UnsupportedError>("{} scales of an unnamed format", name_of(scales.dtype()));
  }
  if (scales.elements() == 1) return per_tensor(codes, scales);
  if (scales.elements() > 0 && scales.shape()[0] == scales.elements() && !codes.shape().empty() &&
      codes.shape()[0] == scales.elements()) {
    return per_channel(codes, 0, scales);
  }
  if (codes.shape().size() != 2 || scales.shape().size() != 2) {
    fail<UnsupportedError>("scales of shape {} on shape {}", shape_text(scales.shape()),
                           shape_text(codes.shape()));
  }
  const Shape& shape = codes.shape();
  if (const auto stated = hints.config.find("weight_block_size");
      stated != hints.config.end() && !stated->is_null()) {
    return {scales, shape[1], stated->at(0).get<std::uint64_t>(),
            stated->at(1).get<std::uint64_t>()};
  }
  return {scales, shape[1], block_length(shape[0], scales.shape()[0]),
          block_length(shape[1], scales.shape()[1])};
}

std::optional<Encoding::Part> take_scale(Layer& layer) {
  for (const char* name : scale_names) {
    if (layer.has(name)) return Encoding::Part{name, layer.take(name)};
  }
  return std::nullopt;
}

/// FP8 is sometimes stored as its bytes, and then only the format's name tells which kind it is.
Tensor codes_of(const Layer& layer, std::string_view format) {
  const Tensor& weight = layer.weight();
  const std::optional<DType> named = find_dtype(format);
  if (weight.dtype() != DType::U8 || !named) return weight;
  return reinterpreted(weight, *named, weight.shape());
}

/// llama.cpp multiplies a layer's output by its `scale`, of which stacked experts have one each.
std::optional<Decoding> decode_scaled_blocks(Layer& layer) {
  const Tensor& blocks = layer.weight();
  const Tensor* scale = layer.find("scale");
  if (info(blocks.dtype()).kind != Kind::quantized || !layer.format().empty() || scale == nullptr ||
      (scale->elements() != 1 && blocks.shape().size() != 3)) {
    return std::nullopt;
  }
  return Decoding{scaled(blocks, scaling_by_shape(blocks, layer.take("scale"), layer.hints()))};
}

/// The scale that takes the largest magnitude to 448.
Tensor scale_for_peak(const Tensor& values) {
  FirstPass pass = peak_pass(values, "scaled FP8");
  pass.finish = [](std::span<double> numbers) {
    const auto peak = static_cast<float>(numbers[0]);
    numbers[0] = peak == 0 ? 1 : std::max(peak / largest_fp8, std::numeric_limits<float>::min());
  };
  return measured({}, std::move(pass));
}

/// Stores values under one F32 scale, called `scale_name`, which stays the `old` one if it can.
Rewritten under_one_scale(const std::string& scale_name, const std::optional<Tensor>& old,
                          const Tensor& values, const Guide& guide) {
  // Up to half a step beyond the largest code, a value would round to that code anyway.
  constexpr float slack = (largest_fp8 + 16) / largest_fp8;
  const Tensor needed = scale_for_peak(values);
  const Tensor scale = old ? kept_scale(*old, needed, slack) : needed;
  Rewritten result = encode_channels(values, scale, std::nullopt, DType::F8_E4M3, guide);
  result.parts.push_back({scale_name, scale});
  return result;
}

/// How to store other values under scales of this layout; null if that is not known.
Rewrite rewrite_for(const Layer& layer, const Tensor& codes, const Scaling& scaling,
                    const Encoding::Part& scales) {
  const std::uint64_t length = scaling.block_columns;
  if (scaling.zero_points || codes.elements() == 0) return {};
  if (layer.weight().dtype() == DType::F8_E4M3 && scales.tensor.elements() == 1) {
    return std::bind_front(under_one_scale, scales.name, scales.tensor);
  }
  if (scaling.columns % length != 0 || codes.elements() / length != scales.tensor.elements()) {
    return {};
  }
  const Affine affine{{codes}, {scales.tensor.elements(), length, 1}, scales};
  return reshaped(decode_affine(affine), codes.shape()).rewrite;
}

std::optional<Decoding> decode_scaled(Layer& layer, const Tensor& codes) {
  const std::string format = layer.format();
  if (!format.empty() && std::ranges::count(comfyui_formats, format) == 0) return std::nullopt;
  const std::optional<Encoding::Part> scales = take_scale(layer);
  if (!scales && format.empty()) return std::nullopt;
  if (!scales && !is_fp8(codes.dtype())) fail<FormatError>("its weight_scale is missing");

  Scaling scaling =
      scaling_by_shape(codes, scales ? scales->tensor : constants(std::array{1.0F}), layer.hints());
  scaling.zero_points = layer.take_any("weight_zero_point");
  Decoding decoding{scaled(codes, scaling)};
  if (scales) decoding.rewrite = rewrite_for(layer, codes, scaling, *scales);
  return layer.is_rotated() ? rotated(decoding, {layer.rotation()}) : decoding;
}

std::optional<Decoding> decode_fp8(Layer& layer) {
  const Tensor codes = codes_of(layer, layer.format());
  // Under its marker, ComfyUI applies a scale to a weight of any precision.
  const bool is_marked = info(codes.dtype()).kind == Kind::floating && layer.hints().has_marker &&
                         layer.has("scale_weight");
  return is_fp8(codes.dtype()) || is_marked ? decode_scaled(layer, codes) : std::nullopt;
}

std::optional<Decoding> decode_int8(Layer& layer) {
  if (layer.weight().dtype() != DType::I8) return std::nullopt;
  if (method_of(layer.hints().config).ends_with("fp8")) {
    fail<UnsupportedError>("I8 codes in a model whose quant_method is FP8");
  }
  return decode_scaled(layer, layer.weight());
}

Tensor as_fp8(const Tensor& values, const Guide& guide, const std::string& scale_name,
              Encoding encoding) {
  std::optional<Tensor> old;
  if (guide.before) old = scale_for_peak(*guide.before);
  const Rewritten stored = under_one_scale(scale_name, old, values, guide);
  encoding.parts.insert(encoding.parts.begin(), stored.parts.begin(), stored.parts.end());
  return encoded(stored.values, std::move(encoding),
                 std::bind_front(under_one_scale, scale_name, stored.parts.back().tensor));
}

/// Every version of ComfyUI reads the spelling with a marker.
Tensor encode_marked_fp8(const Tensor& values, const Guide& guide) {
  const Encoding::Part marker{std::string(marker_name),
                              Tensor::from_bytes(DType::F8_E4M3, {0}, {})};
  return as_fp8(values, guide, "scale_weight",
                {.name = std::string(scaled_fp8.name), .parts = {}, .marker = marker});
}

Tensor encode_fp8(const Tensor& values, const Guide& guide) {
  return as_fp8(values, guide, "weight_scale",
                {std::string(fp8.name), {settings_part({{"format", "float8_e4m3fn"}})}});
}

}  // namespace

constinit const Scheme scaled_blocks{"GGML_SCALED", decode_scaled_blocks};
constinit const Scheme scaled_fp8{"FP8_SCALED", decode_fp8, encode_marked_fp8};
constinit const Scheme fp8{"FP8_SCALED", decode_fp8, encode_fp8};
constinit const Scheme scaled_int8{"INT8_SCALED", decode_int8};

}  // namespace weightcast::encodings
