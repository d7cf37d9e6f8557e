#pragma once

// The sources of a weight's codes and scales, band by band: an encoder, or a merge into other
// codes.

#include <functional>
#include <span>
#include <vector>

#include "encodings/quantizers/rows.h"
#include "kernels/rows/rows.h"

namespace weightcast::encodings {

/// The codes and scales of some rows, and a codec for them, in memory on loan from a workspace.
struct RowBand {
  RowBand(const RowLayout& layout, const Tensor& tensor_scale, Range range, Workspace& workspace);

  /// These count rows from the start of the band.
  std::byte* codes(std::uint64_t row = 0) const {
    return code_bytes.data() + row * format.bytes_per_row();
  }
  kernels::RowScales scales(std::uint64_t row = 0) const {
    return {row_scales.data() + row, block_scales.data() + row * format.blocks_per_row()};
  }

  std::uint64_t first_element() const { return rows.first * format.columns; }
  std::uint64_t elements() const { return rows.count * format.columns; }

  Range rows;
  std::vector<float> codebook;
  kernels::RowFormat format;
  kernels::RowCodec codec;
  Scratch<std::byte> code_bytes;
  Scratch<float> row_scales;
  Scratch<float> block_scales;
};

struct RowSource {
  /// What `fill` reads. The weight's values come first, if it encodes any.
  std::vector<Tensor> inputs;
  /// NVFP4's scale for the whole weight, and 1 in any other format.
  Tensor tensor_scale;
  /// Fills a band's codes and scales, and returns the error that it made.
  std::function<Loss(RowBand& band, Workspace& workspace)> fill;
};

/// The values that the source's codes stand for.
Tensor values_of(const RowLayout& layout, const RowSource& source);

/// Searches for each row's scales, and rounds to nearest.
RowSource encoding_of(const RowLayout& layout, const Tensor& values, std::vector<float> importance);

/// Takes `base`, which holds `before`, to `after`. A row whose change is small beside its steps
/// keeps its scales and has some codes moved, without bias. Any other row is encoded afresh.
RowSource merging_into(const RowLayout& layout, const RowSource& base, const Tensor& before,
                       const Tensor& after, std::vector<float> importance);

}  // namespace weightcast::encodings
