#include "graphs/quantize.h"

#include <cstring>
#include <utility>

#include "core/chunks.h"
#include "encodings/arithmetic.h"
#include "encodings/channels.h"
#include "formats/graph/graph_file.h"
#include "transforms/amended.h"
#include "transforms/keep_change.h"

namespace weightcast::graphs {
namespace {

/// An int4 group is encoded as a Q4_0 block: an F16 scale, then 16 bytes with the first 16 codes in
/// their low halves and the others in their high ones.
constexpr std::uint64_t group_bytes = int4_group / 2;
constexpr std::uint64_t scale_bytes = 2;
constexpr std::uint64_t block_bytes = scale_bytes + group_bytes;

class GroupScales final : public TensorSource {
 public:
  explicit GroupScales(Tensor blocks) : blocks_(std::move(blocks)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const Loss before = workspace.loss;
    for (const Range run : cut(range.count, chunk_length(blocks_) / int4_group)) {
      const Scratch<std::byte> blocks(workspace, run.count * block_bytes);
      blocks_.read({(range.first + run.first) * int4_group, run.count * int4_group}, blocks.span(),
                   workspace);
      for (std::uint64_t i = 0; i < run.count; ++i) {
        std::memcpy(&out[(run.first + i) * scale_bytes], blocks.data() + i * block_bytes,
                    scale_bytes);
      }
    }
    workspace.loss = before;  // The codes account for it.
  }

 private:
  Tensor blocks_;
};

class GroupCodes final : public TensorSource {
 public:
  GroupCodes(Tensor blocks, bool is_signed)
      : blocks_(std::move(blocks)), flip_(is_signed ? std::byte{0x88} : std::byte{0}) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const std::uint64_t lead = range.first % group_bytes;
    const std::uint64_t groups = round_up(lead + range.count, group_bytes) / group_bytes;
    const Scratch<std::byte> blocks(workspace, groups * block_bytes);
    blocks_.read({range.first / group_bytes * int4_group, groups * int4_group}, blocks.span(),
                 workspace);
    for (std::uint64_t i = 0; i < range.count; ++i) {
      const std::uint64_t first = (lead + i) % group_bytes * 2;
      const std::byte* pair = blocks.data() + (lead + i) / group_bytes * block_bytes + scale_bytes +
                              first % group_bytes;
      const int shift = first < group_bytes ? 0 : 4;
      out[i] = ((pair[0] >> shift & std::byte{0x0F}) | pair[1] >> shift << 4) ^ flip_;
    }
  }

  std::uint64_t grain() const override { return blocks_.source().grain() / 2; }

 private:
  Tensor blocks_;
  std::byte flip_;
};

}  // namespace

Quantized to_int8(const Tensor& weight, std::size_t axis, DType scale_type) {
  // The scales are rounded to their stored type first, so that the codes make up for the rounding.
  const Tensor scales = encodings::peaks_of(decoded(weight), axis, [=](std::vector<float>& peaks) {
    for (float& peak : peaks) peak /= encodings::largest_int8;
    peaks = to_floats(recode(encodings::constants(peaks), scale_type));
  });
  const auto encode = [&](const Tensor& values, Rounding rounding) {
    return encodings::channel_codes(decoded(values), scales, axis, DType::I8, rounding);
  };
  const auto values_of = [&](const Tensor& codes) {
    return encodings::scaled(codes, encodings::per_channel(codes, axis, scales));
  };
  const Tensor codes = keeping_change(weight, encode, values_of);
  return {codes, recode(scales, scale_type), values_of(codes)};
}

Quantized to_int4(const Tensor& matrix, bool is_signed, std::optional<Clamp> clamp) {
  const Tensor blocks = recode(matrix, DType::Q4_0, clamp);
  const std::uint64_t rows = matrix.shape()[0];
  const std::uint64_t groups = matrix.shape()[1] / int4_group;
  return {{DType::U8, {rows, groups, group_bytes}, std::make_shared<GroupCodes>(blocks, is_signed)},
          {DType::F16, {rows, groups}, std::make_shared<GroupScales>(blocks)},
          blocks};
}

}  // namespace weightcast::graphs
