#include "encodings/channels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/chunks.h"
#include "core/fail.h"
#include "core/once.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "kernels/plain/unbiased.h"

namespace weightcast::encodings {
namespace {

/// A tensor's elements belong to `count` channels in turn, `run` at a time.
struct Channels {
  std::uint64_t count;
  std::uint64_t run;

  Channels(std::span<const std::uint64_t> shape, std::optional<std::size_t> axis)
      : count(axis ? shape[*axis] : 1),
        run(checked_elements(DType::U8, shape.subspan(axis ? *axis + 1 : 0))) {}

  /// Calls `visit(offset in range, length, channel)` for each run.
  template <typename Visit>
  void for_each(Range range, const Visit& visit) const {
    std::uint64_t channel = range.first / run % count;
    std::uint64_t left = run - range.first % run;
    for (std::uint64_t i = 0; i < range.count; i += std::exchange(left, run)) {
      visit(i, std::min(left, range.count - i), channel);
      channel = channel + 1 == count ? 0 : channel + 1;
    }
  }
};

class Peaks final : public TensorSource {
 public:
  Peaks(Tensor values, Channels channels, std::function<void(std::vector<float>&)> finish)
      : values_(std::move(values)), channels_(channels), finish_(std::move(finish)) {}

  void read(Range range, std::span<std::byte> out, Workspace& /*workspace*/) const override {
    std::memcpy(out.data(), &peaks_.get([&] { return measure(); })[range.first], out.size());
  }

 private:
  std::vector<float> measure() const {
    const auto peak_of = kernels::active_kernels().peak;
    std::vector<float> peaks(channels_.count);
    Workspace workspace;  // Separate, so that this pass adds nothing to the caller's loss.
    for (const Range range : chunks_of(values_)) {
      const Scratch<float> chunk(workspace, range.count);
      kernels::read_floats(values_, range.first, chunk.span(), workspace);
      channels_.for_each(range, [&](std::uint64_t i, std::uint64_t length, std::uint64_t channel) {
        const float peak =
            length == 1 ? std::abs(chunk.data()[i]) : peak_of(chunk.data() + i, length);
        if (!std::isfinite(peak)) {
          fail<ValueError>(
              "it holds {}, which no scale can reach; keep it in floating point with --rule",
              std::isnan(peak) ? "NaN" : "infinity");
        }
        peaks[channel] = std::max(peaks[channel], peak);
      });
    }
    if (finish_) finish_(peaks);
    return peaks;
  }

  Tensor values_;
  Channels channels_;
  std::function<void(std::vector<float>&)> finish_;
  Once<std::vector<float>> peaks_;
};

class ChannelCodes final : public TensorSource {
 public:
  ChannelCodes(Tensor values, Tensor scales, Channels channels, DType dtype, Rounding rounding)
      : values_(std::move(values)),
        scales_(std::move(scales)),
        channels_(channels),
        round_(dtype == DType::I8 ? &ChannelCodes::round_to_int8 : &ChannelCodes::round_to_fp8),
        is_unbiased_(rounding == Rounding::unbiased) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const Scratch<float> scales(workspace, channels_.count);
    const Scratch<float> values(workspace, range.count);
    const Scratch<float> codes(workspace, range.count);
    kernels::read_floats(scales_, 0, scales.span(), workspace);
    // Discard the error of the cast to F32, but keep its count of clamped values.
    const Loss before = std::exchange(workspace.loss, {});
    kernels::read_floats(values_, range.first, values.span(), workspace);
    const std::uint64_t clamped = std::exchange(workspace.loss, before).clamped;

    channels_.for_each(range, [&](std::uint64_t i, std::uint64_t length, std::uint64_t channel) {
      const float scale = scales.data()[channel];
      std::transform(values.data() + i, values.data() + i + length, codes.data() + i,
                     [=](float value) { return scale == 0 ? 0 : value / scale; });
    });
    (this->*round_)(range.first, codes.span(), out.data());
    channels_.for_each(range, [&](std::uint64_t i, std::uint64_t length, std::uint64_t channel) {
      const float scale = scales.data()[channel];
      for (float& code : codes.span().subspan(i, length)) code *= scale;
    });
    workspace.loss += kernels::active_kernels().compare(values.data(), codes.data(), range.count);
    workspace.loss.clamped += clamped;
  }

  std::uint64_t grain() const override { return values_.source().grain(); }

 private:
  void round_to_int8(std::uint64_t first, std::span<float> codes, std::byte* out) const {
    for (float& code : codes) {
      code = is_unbiased_ ? std::floor(code + kernels::draw(first++, code)) : std::rint(code);
      code = std::clamp(code, -largest_int8, largest_int8);
      *out++ = static_cast<std::byte>(static_cast<std::int8_t>(code));
    }
  }

  void round_to_fp8(std::uint64_t first, std::span<float> codes, std::byte* out) const {
    const kernels::Codec codec = kernels::active_kernels().codec(DType::F8_E4M3);
    for (float& code : codes) code = std::clamp(code, -largest_fp8, largest_fp8);
    if (is_unbiased_) kernels::round_unbiased(DType::F8_E4M3, first, codes);
    codec.encode(codes.data(), out, codes.size());
    codec.decode(out, codes.data(), codes.size());
  }

  Tensor values_;
  Tensor scales_;
  Channels channels_;
  decltype(&ChannelCodes::round_to_fp8) round_;
  bool is_unbiased_;
};

}  // namespace

Tensor peaks_of(const Tensor& values, std::optional<std::size_t> axis,
                std::function<void(std::vector<float>&)> finish) {
  const Channels channels(values.shape(), axis);
  return {DType::F32, axis ? Shape{channels.count} : Shape{},
          std::make_shared<Peaks>(values, channels, std::move(finish))};
}

Tensor channel_codes(const Tensor& values, const Tensor& scales, std::optional<std::size_t> axis,
                     DType dtype, Rounding rounding) {
  const Channels channels(values.shape(), axis);
  return {dtype, values.shape(),
          std::make_shared<ChannelCodes>(values, scales, channels, dtype, rounding)};
}

}  // namespace weightcast::encodings
