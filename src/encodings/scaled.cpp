// Codes times scales, as ComfyUI, transformers, compressed-tensors and llama.cpp store them.

#include <array>
#include <bit>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/strided_view.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/methods.h"
#include "kernels/read_only/codecs.h"

namespace weightcast::encodings {
namespace {

// Despite its name, weight_scale_inv multiplies like the rest.
constexpr std::array scale_names{"scale_weight", "weight_scale", "weight_scale_inv", "fp8_scale",
                                 "scale"};
// Scales of activations are kept with the weight, but do not affect its value.
constexpr std::array activation_names{"scale_input",  "input_scale",      "input_zero_point",
                                      "output_scale", "activation_scale", "input_scale_ub"};

constexpr std::uint64_t usual_rotation = 256;

const Shape& matrix_shape(const Tensor& tensor) {
  if (tensor.shape().size() != 2) {
    fail<FormatError>("{} is not a matrix", shape_text(tensor.shape()));
  }
  return tensor.shape();
}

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

Tensor decode_mxfp8(Layer& layer) {
  const Tensor codes = reinterpreted(layer.weight(), DType::F8_E4M3, layer.weight().shape());
  return scaled(codes, tiled_scaling(codes, layer.take("weight_scale"), DType::F8_E8M0, 32));
}

Tensor decode_nvfp4(Layer& layer) {
  const Shape& stored = matrix_shape(layer.weight());
  const Tensor codes = look_up(layer.weight(), Packing::high_nibble_first,
                               constants(kernels::e2m1_values), {stored[0], stored[1] * 2});
  Scaling scaling = tiled_scaling(codes, layer.take("weight_scale"), DType::F8_E4M3, 16);
  scaling.global_scale = layer.take("weight_scale_2");
  return scaled(codes, std::move(scaling));
}

std::optional<Tensor> take_scale(Layer& layer) {
  for (const char* name : scale_names) {
    if (layer.has(name)) return layer.take(name);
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

/// ComfyUI looks at the top of a layer's settings first, and then under "params".
const Json& setting_of(const Json& description, std::string_view name) {
  const Json& at_top = field_of(description, name);
  return at_top.is_null() ? field_of(field_of(description, "params"), name) : at_top;
}

bool is_rotated(const Json& description) {
  const Json& setting = setting_of(description, "convrot");
  return !setting.is_null() && setting.get<bool>();
}

/// llama.cpp multiplies a layer's output by its `scale`, of which stacked experts have one each.
std::optional<Decoding> decode_scaled_blocks(Layer& layer, const Hints& hints) {
  const Tensor& blocks = layer.weight();
  const Tensor* scale = layer.find("scale");
  if (scale == nullptr || (scale->elements() != 1 && blocks.shape().size() != 3)) {
    return std::nullopt;
  }
  return Decoding{"GGML_SCALED",
                  scaled(blocks, scaling_by_shape(blocks, layer.take("scale"), hints))};
}

std::optional<Decoding> decode_eight_bit(Layer& layer, const Json& description,
                                         const Hints& hints) {
  const std::string format = description.value("format", "");
  const Tensor codes = codes_of(layer, format);
  const bool is_narrow = is_fp8(codes.dtype()) || codes.dtype() == DType::I8;
  // Under its marker, ComfyUI applies a scale to a weight of any precision.
  const bool is_marked =
      info(codes.dtype()).kind == Kind::floating && hints.has_marker && layer.has("scale_weight");
  if (!is_narrow && !is_marked) {
    if (format.empty()) return std::nullopt;
    fail<UnsupportedError>("the format {} on {} codes", quote(format), name_of(codes.dtype()));
  }
  if (codes.dtype() == DType::I8 && method_of(hints.config).ends_with("fp8")) {
    fail<UnsupportedError>("I8 codes in a model whose quant_method is FP8");
  }
  std::optional<Tensor> scales = take_scale(layer);
  if (!scales && format.empty()) return std::nullopt;
  if (!scales && !is_fp8(codes.dtype())) fail<FormatError>("its weight_scale is missing");

  Scaling scaling = scaling_by_shape(codes, scales ? *scales : constants(std::array{1.0F}), hints);
  scaling.zero_points = layer.take_any("weight_zero_point");
  Tensor values = scaled(codes, std::move(scaling));
  if (is_rotated(description)) {
    const Json& group = setting_of(description, "convrot_groupsize");
    values = rotated(values, group.is_null() ? usual_rotation : group.get<std::uint64_t>());
  }
  return Decoding{codes.dtype() == DType::I8 ? "INT8_SCALED" : "FP8_SCALED", values};
}

std::optional<Decoding> decode_format(Layer& layer, const Json& description, const Hints& hints) {
  const std::string format = description.value("format", "");
  if (info(layer.weight().dtype()).kind == Kind::quantized && format.empty()) {
    return decode_scaled_blocks(layer, hints);
  }
  if ((format == "mxfp8" || format == "nvfp4") && is_rotated(description)) {
    fail<UnsupportedError>("ComfyUI's format {} with convrot", quote(format));
  }
  if (format == "mxfp8") return Decoding{"MXFP8", decode_mxfp8(layer)};
  if (format == "nvfp4") return Decoding{"NVFP4_SCALED", decode_nvfp4(layer)};
  if (format.empty() || format == "float8_e4m3fn" || format == "float8_e5m2" ||
      format == "int8_tensorwise") {
    return decode_eight_bit(layer, description, hints);
  }
  fail<UnsupportedError>("ComfyUI's format {}", quote(format));
}

}  // namespace

std::optional<Decoding> decode_scaled(Layer& layer, const Hints& hints) {
  Json description = hints.description.is_null() ? Json::object() : hints.description;
  if (layer.has("comfy_quant")) description = layer.take_json("comfy_quant");
  std::optional<Decoding> decoding = decode_format(layer, description, hints);
  if (!decoding) return std::nullopt;
  if (const std::string unknown = unknown_in_description(description); !unknown.empty()) {
    throw UnsupportedError(unknown);
  }
  for (const char* name : activation_names) layer.take_any(name);
  return decoding;
}

}  // namespace weightcast::encodings
