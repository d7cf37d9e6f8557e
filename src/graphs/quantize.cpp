#include "graphs/quantize.h"

#include <algorithm>

#include "core/job/bands.h"
#include "encodings/arithmetic.h"
#include "encodings/quantizers/channels.h"
#include "formats/graph/graph_file.h"
#include "transforms/amended.h"
#include "transforms/keep_change.h"

namespace weightcast::graphs {

Quantized to_int8(const Tensor& weight, std::size_t axis, DType scale_type) {
  FirstPass pass = encodings::channel_peaks(decoded(weight), axis);
  // The scales are rounded to their stored type first, so that the codes make up for the rounding.
  pass.finish = [=](std::span<double> peaks) {
    std::vector<float> exact;
    for (const double peak : peaks) {
      exact.push_back(static_cast<float>(peak) / encodings::largest_int8);
    }
    std::ranges::copy(to_floats(recode(encodings::constants(exact), scale_type)), peaks.begin());
  };
  const Tensor scales = measured({weight.shape()[axis]}, std::move(pass));
  const auto [values, parts] = encodings::encode_channels(
      decoded(weight), scales, axis, DType::I8, {std::bind_front(choose_rounding, weight)});
  return {parts.front().tensor, recode(scales, scale_type), values};
}

/// A group is encoded as a Q4_0 block: an F16 scale, then 16 bytes with the first 16 codes in their
/// low halves and the others in their high ones.
Quantized to_int4(const Tensor& matrix, bool is_signed, std::optional<Clamp> clamp) {
  constexpr std::uint64_t group_bytes = int4_group / 2;
  constexpr std::uint64_t scale_bytes = 2;
  const Tensor blocks = recode(matrix, DType::Q4_0, clamp);
  const std::uint64_t groups = matrix.shape()[1] / int4_group;
  const std::byte flip = is_signed ? std::byte{0x88} : std::byte{0};
  const auto split = [=](Range rows, std::span<const std::span<std::byte>> out,
                         Workspace& workspace) {
    const Scratch<std::byte> stored(workspace, rows.count * groups * (scale_bytes + group_bytes));
    blocks.read({rows.first * groups * int4_group, rows.count * groups * int4_group}, stored.span(),
                workspace);
    for (std::uint64_t group = 0; group < rows.count * groups; ++group) {
      const std::byte* block = stored.data() + group * (scale_bytes + group_bytes);
      std::copy_n(block, scale_bytes, &out[1][group * scale_bytes]);
      for (std::uint64_t i = 0; i < group_bytes; ++i) {
        const std::byte* pair = block + scale_bytes + 2 * i % group_bytes;
        const int shift = 2 * i < group_bytes ? 0 : 4;
        out[0][group * group_bytes + i] =
            ((pair[0] >> shift & std::byte{0x0F}) | pair[1] >> shift << 4) ^ flip;
      }
    }
  };
  const std::uint64_t rows = matrix.shape()[0];
  const std::vector<Tensor> parts = encode_in_bands(
      {blocks}, {{DType::U8, {rows, groups, group_bytes}}, {DType::F16, {rows, groups}}}, split);
  return {parts[0], parts[1], blocks};
}

}  // namespace weightcast::graphs
