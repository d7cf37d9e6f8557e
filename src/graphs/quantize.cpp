#include "graphs/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/chunks.h"
#include "core/fail.h"
#include "core/once.h"
#include "encodings/arithmetic.h"
#include "formats/graph/graph_file.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "kernels/plain/unbiased.h"
#include "transforms/amended.h"
#include "transforms/keep_change.h"

namespace weightcast::graphs {
namespace {

constexpr float largest_code = 127;

/// A weight and the scales of its channels, which take a first pass over it.
class Channels {
 public:
  Channels(Tensor weight, std::size_t axis, DType scale_type)
      : weight_(std::move(weight)),
        count_(weight_.shape()[axis]),
        run_(checked_elements(DType::U8, std::span(weight_.shape()).subspan(axis + 1))),
        scale_type_(scale_type) {
    kernels::require_decodable(weight_);
  }

  /// The scales are already rounded to their stored type, so that the codes make up for the
  /// rounding.
  const std::vector<float>& scales() const {
    return scales_.get([&] { return measure(); });
  }

  /// Calls `visit(index in range, channel)` for each element.
  template <typename Visit>
  void for_each(Range range, const Visit& visit) const {
    std::uint64_t channel = range.first / run_ % count_;
    std::uint64_t left = run_ - range.first % run_;
    for (std::uint64_t i = 0; i < range.count; ++i) {
      visit(i, channel);
      if (--left > 0) continue;
      left = run_;
      channel = channel + 1 == count_ ? 0 : channel + 1;
    }
  }

 private:
  std::vector<float> measure() const {
    std::vector<float> peaks(count_);
    Workspace workspace;
    for (const Range range : chunks_of(weight_)) {
      const Scratch<float> values(workspace, range.count);
      kernels::read_floats(weight_, range.first, values.span(), workspace);
      if (!std::isfinite(kernels::active_kernels().peak(values.data(), range.count))) {
        fail<ValueError>("it holds NaN or infinity, which int8 cannot; keep it with --rule");
      }
      for_each(range, [&](std::uint64_t i, std::uint64_t channel) {
        peaks[channel] = std::max(peaks[channel], std::abs(values.data()[i]));
      });
    }
    for (float& peak : peaks) peak /= largest_code;
    const auto bytes = std::as_bytes(std::span(peaks));
    return to_floats(recode(Tensor::from_bytes(DType::F32, {count_}, {bytes.begin(), bytes.end()}),
                            scale_type_));
  }

  Tensor weight_;
  std::uint64_t count_;
  std::uint64_t run_;
  DType scale_type_;
  Once<std::vector<float>> scales_;
};

class ChannelScales final : public TensorSource {
 public:
  explicit ChannelScales(std::shared_ptr<const Channels> channels)
      : channels_(std::move(channels)) {}

  void read(Range range, std::span<std::byte> out, Workspace& /*workspace*/) const override {
    std::memcpy(out.data(), channels_->scales().data() + range.first, out.size());
  }

 private:
  std::shared_ptr<const Channels> channels_;
};

class ChannelCodes final : public TensorSource {
 public:
  ChannelCodes(Tensor weight, std::shared_ptr<const Channels> channels, Rounding rounding)
      : weight_(std::move(weight)), channels_(std::move(channels)), rounding_(rounding) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const std::vector<float>& scales = channels_->scales();
    const Scratch<float> values(workspace, range.count);
    const Scratch<float> rounded(workspace, range.count);
    kernels::read_floats(weight_, range.first, values.span(), workspace);
    channels_->for_each(range, [&](std::uint64_t i, std::uint64_t channel) {
      const float scale = scales[channel];
      const float ratio = scale == 0 ? 0 : values.data()[i] / scale;
      const float whole = rounding_ == Rounding::unbiased
                              ? std::floor(ratio + kernels::draw(range.first + i, ratio))
                              : std::rint(ratio);
      const float code = std::clamp(whole, -largest_code, largest_code);
      out[i] = static_cast<std::byte>(static_cast<std::int8_t>(code));
      rounded.data()[i] = code * scale;
    });
    workspace.loss += kernels::active_kernels().compare(values.data(), rounded.data(), range.count);
  }

  std::uint64_t grain() const override { return weight_.source().grain(); }

 private:
  Tensor weight_;
  std::shared_ptr<const Channels> channels_;
  Rounding rounding_;
};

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
  const auto channels = std::make_shared<Channels>(decoded(weight), axis, scale_type);
  const Tensor scales(DType::F32, {weight.shape()[axis]},
                      std::make_shared<ChannelScales>(channels));
  const auto encode = [=](const Tensor& values, Rounding rounding) {
    return Tensor(DType::I8, weight.shape(),
                  std::make_shared<ChannelCodes>(decoded(values), channels, rounding));
  };
  const auto values_of = [=](const Tensor& codes) {
    return encodings::scaled(codes, encodings::per_channel(codes, axis, scales));
  };
  return {keeping_change(weight, encode, values_of), recode(scales, scale_type)};
}

Quantized to_int4(const Tensor& matrix, bool is_signed, std::optional<Clamp> clamp) {
  const Tensor blocks = recode(matrix, DType::Q4_0, clamp);
  const std::uint64_t rows = matrix.shape()[0];
  const std::uint64_t groups = matrix.shape()[1] / int4_group;
  return {{DType::U8, {rows, groups, group_bytes}, std::make_shared<GroupCodes>(blocks, is_signed)},
          {DType::F16, {rows, groups}, std::make_shared<GroupScales>(blocks)}};
}

}  // namespace weightcast::graphs
