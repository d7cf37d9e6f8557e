// SDNQ: integers or small floats of any width under scales by row or by group, plus a low-rank
// part, and perhaps all rotated.

#include <algorithm>
#include <bit>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "encodings/affine.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/methods.h"
#include "encodings/scheme.h"
#include "encodings/schemes/sdnq_settings.h"

namespace weightcast::encodings {
namespace {

/// For quantized matrix products SDNQ stores a weight transposed. Only the shape of the scales
/// reveals this.
bool is_stored_turned(const Shape& codes, const Shape& scales) {
  return codes.size() == 2 && codes[1] > 1 && scales == Shape{1, codes[1]};
}

/// A layer's codes, and how many there are.
struct CountedCodes {
  Codes codes;
  std::uint64_t count;
  /// Whether the stored tensor has an element for each code, and so the weight's shape.
  bool has_shape;
};

std::optional<CountedCodes> codes_in(const Tensor& stored, const SdnqSettings& settings,
                                     bool has_offsets) {
  const DType dtype = stored.dtype();
  const std::string& type = settings.type();
  const bool is_wide = (dtype == DType::I16 && type == "int16") ||
                       (dtype == DType::F16 && (type == "float16" || type == "fp16"));
  if (dtype == DType::I8 || is_fp8(dtype) || is_wide) {
    return has_offsets ? std::nullopt
                       : std::optional(CountedCodes{{stored}, stored.elements(), true});
  }
  const std::vector<float> levels = settings.levels();
  // Exactly the types without negative numbers have offsets.
  if (levels.empty() || has_offsets != (std::ranges::min(levels) >= 0)) return std::nullopt;
  const unsigned bits = std::countr_zero(levels.size());
  const BitPacking packing(bits);
  const bool has_shape = packing.run_codes() == 1;
  const std::uint64_t words = packing.run_bytes() / info(dtype).block_bytes;
  const bool is_in_runs = words == 1 ? stored.shape().size() == 1
                                     : stored.shape().size() == 2 && stored.shape()[1] == words;
  if (info(dtype).kind != Kind::integer || dtype == DType::BOOL ||
      info(dtype).block_bytes != (bits > 8 ? 2 : 1) || !(has_shape || is_in_runs)) {
    return std::nullopt;
  }
  return CountedCodes{
      {stored, levels}, stored.bytes() / packing.run_bytes() * packing.run_codes(), has_shape};
}

struct Geometry {
  Shape weight;
  Shape blocks;  ///< As in `Affine`.
};

/// The scales have the shape [outputs, 1, kernel...] or [outputs, groups, 1, kernel...]. Packed
/// codes are flat, so the weight's shape must follow from that.
std::optional<Geometry> geometry_of(const CountedCodes& codes, const Tensor& scales,
                                    const SdnqSettings& settings) {
  const Shape& stored = codes.codes.stored.shape();
  Shape shape = scales.shape();
  if (codes.count == 0 || scales.elements() == 0 || codes.count % scales.elements() != 0) {
    return std::nullopt;
  }
  if (scales.elements() == 1) {
    if (!codes.has_shape || stored.size() < 2 || settings.is_on("use_quantized_matmul")) {
      return std::nullopt;
    }
    return Geometry{stored, {1, codes.count, 1}};
  }
  if (codes.has_shape && is_stored_turned(stored, shape)) {
    return Geometry{{stored[1], stored[0]}, {stored[1], stored[0], 1}};
  }
  const std::size_t axis = shape.size() > 2 && shape[1] > 1 ? 2 : 1;
  if (shape.size() <= axis || shape[axis] != 1) return std::nullopt;
  const std::uint64_t kernel = checked_elements(DType::U8, std::span(shape).subspan(axis));
  const Shape blocks{scales.elements() / kernel, codes.count / scales.elements(), kernel};
  shape[axis] = blocks[1];
  if (codes.has_shape && shape != stored) return std::nullopt;
  if (axis == 2) {
    shape[1] *= shape[2];
    shape.erase(shape.begin() + 2);
  }
  return Geometry{shape, blocks};
}

Decoding plus_low_rank(Layer& layer, const Decoding& matrix, bool is_turned) {
  if (!layer.has("svd_up")) return matrix;
  Tensor up = layer.take("svd_up");
  Tensor down = layer.take("svd_down");
  // The factors may be stored transposed even when grouped codes are not.
  if (is_turned || !is_product_for(matrix.values.shape(), up.shape(), down.shape())) {
    up = turned(up);
    down = turned(down);
  }
  return followed_by(
      matrix, [=](const Tensor& values) { return plus_product(values, up, down); },
      [=](const Tensor& values) { return plus_product(values, up, down, -1); });
}

std::optional<Decoding> decode_sdnq(Layer& layer) {
  if (!layer.has("scale")) return std::nullopt;
  const Tensor& stored = layer.weight();
  const bool is_turned = is_stored_turned(stored.shape(), layer.find("scale")->shape());
  if (method_of(layer.hints().config) != "sdnq") {
    const bool looks_like_it =
        layer.has("svd_up") || ((is_turned || layer.has("zero_point")) && holds_codes(stored));
    if (!looks_like_it) return std::nullopt;
    fail<UnsupportedError>("SDNQ without its config.json, which tells whether it is rotated");
  }
  const SdnqSettings settings(layer);
  if (is_turned && settings.is_on("quant_conv") && settings.is_on("use_quantized_matmul_conv")) {
    fail<UnsupportedError>(
        "SDNQ's use_quantized_matmul_conv, which leaves no trace of a kernel's shape");
  }
  const Tensor scales = layer.take("scale");
  const std::optional<Tensor> offsets = layer.take_any("zero_point");
  const std::optional<CountedCodes> codes = codes_in(stored, settings, offsets.has_value());
  const std::optional<Geometry> geometry =
      codes ? geometry_of(*codes, scales, settings) : std::nullopt;
  // A transposed convolution has its inputs first, and is grouped in another way.
  const Tensor* bias = layer.find("bias");
  if (!codes || !geometry || info(scales.dtype()).kind != Kind::floating ||
      (bias != nullptr && geometry->weight.size() > 2 && bias->elements() != geometry->weight[0])) {
    fail<UnsupportedError>(
        "SDNQ's {} codes of shape {}, said to be {}, under {} scales of shape {}",
        name_of(stored.dtype()), shape_text(stored.shape()), quote(settings.type()),
        name_of(scales.dtype()), shape_text(scales.shape()));
  }
  Affine affine{codes->codes, geometry->blocks, {"scale", scales}, {}, is_turned};
  if (offsets) affine.offsets = {"zero_point", *offsets};
  const Shape& shape = geometry->weight;
  const Decoding matrix = reshaped(decode_affine(affine), {shape[0], codes->count / shape[0]});
  return reshaped(rotated(plus_low_rank(layer, matrix, is_turned), settings.rotation(shape[1])),
                  shape);
}

}  // namespace

constinit const Scheme sdnq{"SDNQ", decode_sdnq};

}  // namespace weightcast::encodings
