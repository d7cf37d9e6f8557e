// ComfyUI's MXFP8 and NVFP4: small floats under a scale for each short block of a row.

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/strided_view.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/scheme.h"
#include "kernels/read_only/codecs.h"

namespace weightcast::encodings {
namespace {

const Shape& matrix_shape(const Tensor& tensor) {
  if (tensor.shape().size() != 2) {
    fail<FormatError>("{} is not a matrix", shape_text(tensor.shape()));
  }
  return tensor.shape();
}

/// Block scales that look row-major but lie in cuBLAS's tiles of 128 rows by 4 columns.
Scaling tiled_scaling(const Tensor& codes, const Tensor& stored, DType dtype, std::uint64_t block) {
  const std::uint64_t rows = matrix_shape(codes)[0];
  const std::uint64_t columns = round_up(codes.shape()[1], block) / block;
  const std::uint64_t down = round_up(rows, 128) / 128;
  const std::uint64_t across = round_up(columns, 4) / 4;
  const Tensor flat = reinterpreted(stored, dtype, {down * across * 512});
  const Tensor padded =
      strided_view(flat, {0, {down, 4, 32, across, 4}, {across * 512, 4, 16, 512, 1}});
  return {strided_view(padded, {0, {rows, columns}, {across * 4, 1}}), codes.shape()[1], 1, block};
}

std::optional<Tensor> decode_mxfp8(Layer& layer) {
  if (layer.format() != "mxfp8" || layer.is_rotated()) return std::nullopt;
  const Tensor codes = reinterpreted(layer.weight(), DType::F8_E4M3, layer.weight().shape());
  return scaled(codes, tiled_scaling(codes, layer.take("weight_scale"), DType::F8_E8M0, 32));
}

std::optional<Tensor> decode_nvfp4(Layer& layer) {
  if (layer.format() != "nvfp4" || layer.is_rotated()) return std::nullopt;
  const Shape& stored = matrix_shape(layer.weight());
  const Tensor codes = look_up(layer.weight(), Packing::high_nibble_first,
                               constants(kernels::e2m1_values), {stored[0], stored[1] * 2});
  Scaling scaling = tiled_scaling(codes, layer.take("weight_scale"), DType::F8_E4M3, 16);
  scaling.global_scale = layer.take("weight_scale_2");
  return scaled(codes, std::move(scaling));
}

}  // namespace

constinit const Scheme mxfp8{"MXFP8", decode_mxfp8};
constinit const Scheme nvfp4{"NVFP4_SCALED", decode_nvfp4};

}  // namespace weightcast::encodings
