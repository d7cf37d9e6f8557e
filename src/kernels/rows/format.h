#pragma once

// The formats that ComfyUI runs natively, as their kernels see them: rows of codes with scales.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weightcast::kernels {

enum class RowKind : std::uint8_t {
  int8,     ///< code * row scale.
  int4,     ///< The same in two's complement nibbles, with the even column low.
  grouped,  ///< round(level * block scale), clamped to 127, * row scale. Codes lie in bit planes.
  nvfp4,    ///< E2M1 code * (block scale * tensor scale), in blocks of 16.
  mxfp8,    ///< E4M3 code * block scale, in blocks of 32.
};

/// The rotation and the block must divide `columns`, and each bit plane must fill whole bytes.
struct RowFormat {
  RowKind kind;
  std::size_t columns;
  /// The codes describe rows in which each run of this many weights was rotated. It is a power of
  /// 4, and 1 for no rotation.
  std::size_t rotation = 1;

  // For grouped rows only.
  unsigned grouped_bits = 4;  ///< From 3 to 6.
  std::size_t group = 16;
  /// The level of each code at 3 or 4 bits, or empty for levels of code - 2^(bits - 1). Any
  /// codebook can be decoded, but only a finite and ascending one can be encoded.
  std::span<const float> codebook{};

  // For NVFP4 only.
  float tensor_scale = 1;
  bool high_nibble_first = true;  ///< ComfyUI's order. Black Forest Labs use the other.

  constexpr unsigned bits() const {
    if (kind == RowKind::grouped) return grouped_bits;
    return kind == RowKind::int4 || kind == RowKind::nvfp4 ? 4 : 8;
  }
  constexpr bool has_row_scales() const { return kind != RowKind::nvfp4 && kind != RowKind::mxfp8; }
  /// How many weights share a block scale, or 0 if there are no block scales.
  constexpr std::size_t block() const {
    if (kind == RowKind::grouped) return group;
    if (kind == RowKind::nvfp4) return 16;
    return kind == RowKind::mxfp8 ? 32 : 0;
  }
  constexpr std::size_t blocks_per_row() const { return block() == 0 ? 0 : columns / block(); }
  constexpr std::size_t bytes_per_row() const { return columns * bits() / 8; }
};

/// The scales of a band, row after row. A pointer that the format has no use for is ignored.
/// Encoders choose block scales that E4M3 holds exactly, or for MXFP8 normal powers of two, whose
/// E8M0 code is their exponent field.
struct RowScales {
  float* of_rows;
  float* of_blocks;
};

/// The codebooks that comfy-kitchen writes for all but heavy-tailed tensors. One of its CUDA
/// kernels has the first built in.
inline constexpr std::array usual_codebook_of_16{
    -0.980602F, -0.794529F, -0.638165F, -0.500986F, -0.377321F, -0.263187F, -0.155210F, -0.050720F,
    0.052541F,  0.156985F,  0.265284F,  0.379533F,  0.502636F,  0.638953F,  0.794876F,  0.980671F};
inline constexpr std::array usual_codebook_of_8{-0.923975F, -0.594572F, -0.336347F, -0.109145F,
                                                0.109145F,  0.336347F,  0.594572F,  0.923975F};

}  // namespace weightcast::kernels
