#pragma once

// Weights that are code * scale + offset, in blocks within their rows, and how to merge into them.

#include <cstdint>
#include <optional>

#include "encodings/codes.h"
#include "encodings/decoding.h"

namespace weightcast::encodings {

struct Affine {
  Codes codes;
  /// The weight as [blocks, codes in a block, blocks side by side]. The last is 1, except that a
  /// convolution has a block for each place in its kernel.
  Shape blocks;
  Encoding::Part scales;
  std::optional<Encoding::Part> offsets{};
  /// Whether the codes are stored transposed, which takes one block for each row.
  bool is_turned = false;
};

/// The values, in the shape of `affine.blocks`. Rewriting keeps each block's scale while it still
/// reaches the block's values, and rounds without bias wherever a change is less than a step.
Decoding decode_affine(const Affine& affine);

}  // namespace weightcast::encodings
