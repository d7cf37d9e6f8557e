#pragma once

// The steps from which every encoding's value is built. Each gives a lazy F32 tensor.

#include <cstdint>
#include <optional>
#include <span>

#include "weightcast/tensor.h"

namespace weightcast::encodings {

/// A vector of constants.
Tensor constants(std::span<const float> values);

enum class Packing : std::uint8_t { bytes, high_nibble_first, low_nibble_first, low_pair_first };

/// The entries of `table` that the codes packed in the bytes of `codes` pick.
Tensor look_up(const Tensor& codes, Packing packing, const Tensor& table, Shape shape);

/// The weight, seen as rows of `columns`, is cut into blocks, the last of which may be short:
///
///   value = (code - zero_point) * (scale * global_scale) * factor + offset
struct Scaling {
  Tensor scales;  ///< One for each block, row by row.
  std::uint64_t columns;
  std::uint64_t block_rows;
  std::uint64_t block_columns;
  std::optional<Tensor> zero_points{};
  std::optional<Tensor> global_scale{};
  float factor = 1;
  float offset = 0;
};

/// One block that covers all of `codes`.
Scaling per_tensor(const Tensor& codes, Tensor scale);

/// One block for each index along `axis`.
Scaling per_channel(const Tensor& codes, std::size_t axis, Tensor scales);

Tensor scaled(const Tensor& codes, Scaling scaling);

/// Multiplies each run of `group` weights by ComfyUI's "convrot" matrix, which is its own inverse.
Tensor rotated(const Tensor& weight, std::uint64_t group);

/// Whether matrices of the shapes `up` and `down` multiply to one of the shape `weight`.
bool is_product_for(const Shape& weight, const Shape& up, const Shape& down);

/// weight + up · down.
Tensor plus_product(const Tensor& weight, const Tensor& up, const Tensor& down);

/// A tensor that reads as `values`, and reports `encoding` as its stored form.
Tensor encoded(const Tensor& values, Encoding encoding);

}  // namespace weightcast::encodings
