#include "kernels/rows/grid.h"

#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "kernels/read_only/codecs.h"

namespace weightcast::kernels {
namespace {

float level_of_code(const RowFormat& format, int code) {
  const int half = 1 << (format.bits() - 1);
  if (format.kind == RowKind::nvfp4) return e2m1_values[code];
  if (format.kind == RowKind::mxfp8) return widen<e4m3>(static_cast<std::uint8_t>(code));
  if (format.kind != RowKind::grouped) return static_cast<float>((code ^ half) - half);
  return format.codebook.empty() ? static_cast<float>(code - half) : format.codebook[code];
}

/// On Gaussian weights, a wider search would lower the error by under half a percent.
std::pair<int, int> scales_to_try(const RowFormat& format) {
  if (format.kind == RowKind::nvfp4) return {-1, 6};
  if (format.bits() == 3) return {-3, 1};
  return {-1, format.bits() - 2};
}

}  // namespace

RowGrid::RowGrid(const RowFormat& row_format) : format(row_format) {
  const int codes = 1 << format.bits();
  for (int code = 0; code < codes; ++code) {
    levels[code] = level_of_code(format, code);
    top = std::max(top, format.codebook.empty() ? levels[code] : std::abs(levels[code]));
  }
  std::tie(first_try, last_try) = scales_to_try(format);

  tree.fill(std::numeric_limits<float>::infinity());
  if (!has_codebook()) return;
  for (unsigned code = 1; static_cast<int>(code) < codes - 1; ++code) {
    tree[(16 + code) >> (std::countr_zero(code) + 1)] = levels[code];
  }
}

}  // namespace weightcast::kernels
