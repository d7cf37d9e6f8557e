// bitsandbytes: NF4 and FP4, with or without double quantization, and LLM.int8.

#include <algorithm>

#include "core/fail.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/scheme.h"

namespace weightcast::encodings {
namespace {

/// Blocks run over the flattened tensor, across rows.
Scaling flat_blocks(const Tensor& codes, Tensor scales, const Json& length) {
  return {std::move(scales), codes.elements(), 1, length.get<std::uint64_t>()};
}

std::optional<Decoding> decode_four_bit(Layer& layer, const std::string& kind) {
  const std::string state_name = "weight.quant_state.bitsandbytes__" + kind;
  if (!layer.has(state_name)) return std::nullopt;
  const Json state = layer.take_json(state_name);
  Tensor scales = layer.take("weight.absmax");
  if (state.contains("nested_blocksize") || layer.has("weight.nested_absmax")) {
    const Tensor codes =
        look_up(scales, Packing::bytes, layer.take("weight.nested_quant_map"), scales.shape());
    Scaling nested =
        flat_blocks(codes, layer.take("weight.nested_absmax"), state.at("nested_blocksize"));
    nested.offset = state.at("nested_offset").get<float>();
    scales = scaled(codes, std::move(nested));
  }
  // Only the state records the true shape. The table of values comes from the file, because
  // bitsandbytes' FP4 is not E2M1.
  const Tensor codes = look_up(layer.weight(), Packing::high_nibble_first,
                               layer.take("weight.quant_map"), state.at("shape").get<Shape>());
  return Decoding{scaled(codes, flat_blocks(codes, scales, state.at("blocksize")))};
}

std::optional<Decoding> decode_eight_bit(Layer& layer) {
  if (!layer.has("SCB") || layer.weight().dtype() != DType::I8) return std::nullopt;
  if (const std::optional<Tensor> format = layer.take_any("weight_format")) {
    if (format->elements() != 1 || std::ranges::any_of(format->read_all(), [](std::byte byte) {
          return byte != std::byte{0};
        })) {
      fail<UnsupportedError>(
          "bitsandbytes 8-bit in a GPU's tiled order (its weight_format is not 0)");
    }
  }
  Scaling scaling = per_channel(layer.weight(), 0, layer.take("SCB"));
  scaling.factor = 1.0F / 127;
  return Decoding{scaled(layer.weight(), std::move(scaling))};
}

}  // namespace

constinit const Scheme bnb_nf4{"BNB_NF4",
                               [](Layer& layer) { return decode_four_bit(layer, "nf4"); }};
constinit const Scheme bnb_fp4{"BNB_FP4",
                               [](Layer& layer) { return decode_four_bit(layer, "fp4"); }};
constinit const Scheme bnb_int8{"BNB_INT8", decode_eight_bit};

}  // namespace weightcast::encodings
