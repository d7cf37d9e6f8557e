#pragma once

// The steps from which every encoding's value is built. Each gives a lazy F32 tensor.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "encodings/decoding.h"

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
  std::optional<Tensor> offsets{};  ///< One for each block, in place of `offset`.
};

/// One block that covers all of `codes`.
Scaling per_tensor(const Tensor& codes, Tensor scale);

/// One block for each index along `axis`.
Scaling per_channel(const Tensor& codes, std::size_t axis, Tensor scales);

Tensor scaled(const Tensor& codes, Scaling scaling);

/// Each column of a matrix times its factor, or divided by it. Division by 0 gives 0.
Tensor times_columns(const Tensor& matrix, const Tensor& factors);
Tensor over_columns(const Tensor& matrix, const Tensor& factors);

/// A Hadamard matrix for each run of `size` weights, which is its own inverse. ComfyUI's "convrot"
/// is the regular one, whose size is a power of 4. Sylvester's takes any power of 2.
struct Rotation {
  std::uint64_t size = 1;
  bool is_sylvesters = false;
};

/// Throws `FormatError` unless the rotation exists and divides the rows.
void check_rotation(Rotation rotation, const Shape& shape);

Decoding rotated(const Decoding& weight, Rotation rotation);
Decoding reshaped(const Decoding& weight, const Shape& shape);

/// The transpose of a matrix.
Tensor turned(const Tensor& matrix);

/// Whether matrices of the shapes `up` and `down` multiply to one of the shape `weight`.
bool is_product_for(const Shape& weight, const Shape& up, const Shape& down);

/// weight + factor * up · down.
Tensor plus_product(const Tensor& weight, const Tensor& up, const Tensor& down, float factor = 1);

/// These throw `FormatError` if a stored tensor is no matrix, or is not `count` real numbers.
const Shape& matrix_shape(const Tensor& tensor);
void expect_numbers(const Tensor& tensor, std::uint64_t count, std::string_view what);

}  // namespace weightcast::encodings
