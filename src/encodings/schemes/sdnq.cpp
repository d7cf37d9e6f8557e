// SDNQ's signed 8-bit codes, scaled by row or by group, plus a low-rank part.
//
// A config that asks for Hadamard rotation is refused (see methods.cpp), since SDNQ's releases use
// different matrices.

#include "core/fail.h"
#include "core/strided_view.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/methods.h"
#include "encodings/scheme.h"

namespace weightcast::encodings {
namespace {

Tensor turned(const Tensor& matrix) {
  const Shape& shape = matrix.shape();
  if (shape.size() != 2) fail<FormatError>("{} is not a matrix", shape_text(shape));
  return strided_view(matrix, {0, {shape[1], shape[0]}, {1, shape[1]}});
}

/// For quantized matrix products SDNQ stores a weight transposed. Only the shape of the scales
/// reveals this.
bool is_stored_turned(const Shape& codes, const Shape& scales) {
  return codes.size() == 2 && codes[1] > 1 && scales == Shape{1, codes[1]};
}

Tensor scaled_codes(const Tensor& codes, const Tensor& scales, const Json& config) {
  const Shape& shape = codes.shape();
  const bool is_signed = codes.dtype() == DType::I8 || is_fp8(codes.dtype());
  if (is_signed && info(scales.dtype()).kind == Kind::floating) {
    if (is_stored_turned(shape, scales.shape())) {
      const Tensor upright = turned(codes);
      return scaled(upright, per_channel(upright, 0, scales));
    }
    if (shape.size() == 2 && scales.shape() == Shape{shape[0], 1}) {
      return scaled(codes, per_channel(codes, 0, scales));
    }
    if (shape.size() == 3 && shape[1] > 1 && scales.shape() == Shape{shape[0], shape[1], 1}) {
      const Tensor rows = codes.reshaped({shape[0], shape[1] * shape[2]});
      return scaled(rows, {scales, rows.shape()[1], 1, shape[2]});
    }
    if (scales.elements() == 1 && field_of(config, "use_quantized_matmul") != true) {
      return scaled(codes, per_tensor(codes, scales));
    }
  }
  fail<UnsupportedError>("SDNQ's {} codes of shape {} under {} scales of shape {}",
                         name_of(codes.dtype()), shape_text(shape), name_of(scales.dtype()),
                         shape_text(scales.shape()));
}

std::optional<Tensor> decode_sdnq(Layer& layer) {
  const Json& config = layer.hints().config;
  if (!layer.has("scale")) return std::nullopt;
  const bool is_turned = is_stored_turned(layer.weight().shape(), layer.find("scale")->shape());
  if (method_of(config) != "sdnq") {
    const bool looks_like_it = layer.has("svd_up") || (is_turned && holds_codes(layer.weight()));
    if (!looks_like_it) return std::nullopt;
    fail<UnsupportedError>("SDNQ without its config.json, which tells whether it is rotated");
  }
  const Tensor values = scaled_codes(layer.weight(), layer.take("scale"), config);
  if (!layer.has("svd_up")) return values;
  const Tensor up = layer.take("svd_up");
  const Tensor down = layer.take("svd_down");
  // The low-rank factors may be stored transposed even when grouped codes are not.
  if (is_turned || !is_product_for(values.shape(), up.shape(), down.shape())) {
    return plus_product(values, turned(up), turned(down));
  }
  return plus_product(values, up, down);
}

}  // namespace

constinit const Scheme sdnq{"SDNQ", decode_sdnq};

}  // namespace weightcast::encodings
