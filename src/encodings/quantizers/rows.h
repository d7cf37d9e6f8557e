#pragma once

// Ties the kernels for ComfyUI's formats, which work on bands of whole rows, to stored tensors.

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/text/json.h"
#include "encodings/decoding.h"
#include "kernels/rows/format.h"

namespace weightcast::encodings {

class Layer;

/// How one weight lies in a file.
struct RowLayout {
  /// Its codebook and tensor scale are left empty, since they are tensors.
  kernels::RowFormat format;
  std::uint64_t rows;
  /// Whether the block scales lie in cuBLAS's tiles of 128 rows by 4 columns, and not row by row.
  bool is_tiled = false;
  std::optional<Tensor> codebook{};
};

/// Takes the scales that `layout` needs from the layer, and checks every size.
Decoding decode_rows(Layer& layer, const RowLayout& layout);

/// Encodes a matrix as a weight of the scheme `name`, with `settings` as its `comfy_quant` tensor.
Tensor encode_rows(const Tensor& values, const Guide& guide, const RowLayout& layout,
                   std::string_view name, const Json& settings);

}  // namespace weightcast::encodings
