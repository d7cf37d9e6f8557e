#include "encodings/quantizers/channels.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.h"
#include "core/sizes.h"
#include "encodings/arithmetic.h"
#include "encodings/pass_over.h"
#include "encodings/reading.h"
#include "encodings/rounding.h"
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

void round_to_int8(std::uint64_t first, bool is_unbiased, std::span<float> codes, std::byte* out) {
  for (float& code : codes) {
    code = is_unbiased ? std::floor(code + kernels::draw(first++, code)) : std::rint(code);
    code = std::clamp(code, -largest_int8, largest_int8);
    *out++ = static_cast<std::byte>(static_cast<std::int8_t>(code));
  }
}

void round_to_fp8(std::uint64_t first, bool is_unbiased, std::span<float> codes, std::byte* out) {
  const kernels::Codec codec = kernels::active_kernels().codec(DType::F8_E4M3);
  for (float& code : codes) code = std::clamp(code, -largest_fp8, largest_fp8);
  if (is_unbiased) kernels::round_unbiased(DType::F8_E4M3, first, codes);
  codec.encode(codes.data(), out, codes.size());
  codec.decode(out, codes.data(), codes.size());
}

class ChannelCodes final : public TensorSource {
 public:
  ChannelCodes(Tensor values, Tensor scales, Channels channels, DType dtype, Tensor rounding)
      : values_(std::move(values)),
        scales_(std::move(scales)),
        channels_(channels),
        dtype_(dtype),
        rounding_(std::move(rounding)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const Scratch<float> scales(workspace, channels_.count);
    const Scratch<float> values(workspace, range.count);
    const Scratch<float> codes(workspace, range.count);
    kernels::read_floats(scales_, 0, scales.span(), workspace);
    const std::uint64_t clamped = read_exact(values_, range.first, values.span(), workspace);

    channels_.for_each(range, [&](std::uint64_t i, std::uint64_t length, std::uint64_t channel) {
      const float scale = scales.data()[channel];
      std::transform(values.data() + i, values.data() + i + length, codes.data() + i,
                     [=](float value) { return scale == 0 ? 0 : value / scale; });
    });
    const bool is_unbiased = rounding_in(rounding_, workspace) == Rounding::unbiased;
    (dtype_ == DType::I8 ? round_to_int8 : round_to_fp8)(range.first, is_unbiased, codes.span(),
                                                         out.data());
    channels_.for_each(range, [&](std::uint64_t i, std::uint64_t length, std::uint64_t channel) {
      const float scale = scales.data()[channel];
      for (float& code : codes.span().subspan(i, length)) code *= scale;
    });
    workspace.loss += kernels::active_kernels().compare(values.data(), codes.data(), range.count);
    workspace.loss.clamped += clamped;
  }

  Element made_from(std::uint64_t index) const override { return {&values_, index}; }
  std::vector<Tensor> inputs() const override { return {values_, scales_, rounding_}; }

 private:
  Tensor values_;
  Tensor scales_;
  Channels channels_;
  DType dtype_;
  Tensor rounding_;
};

}  // namespace

FirstPass channel_peaks(const Tensor& values, std::size_t axis) {
  const Channels channels(values.shape(), axis);
  FirstPass pass = pass_over(
      values, [=](std::uint64_t first, std::span<const float> chunk, std::span<double> peaks) {
        if (!std::isfinite(kernels::active_kernels().peak(chunk.data(), chunk.size()))) {
          fail<ValueError>("it holds NaN or infinity, which int8 cannot; keep it with --rule");
        }
        channels.for_each({first, chunk.size()},
                          [&](std::uint64_t i, std::uint64_t length, std::uint64_t channel) {
                            for (const float value : chunk.subspan(i, length)) {
                              peaks[channel] = std::max<double>(peaks[channel], std::abs(value));
                            }
                          });
      });
  pass.combine = [](double a, double b) { return std::max(a, b); };
  return pass;
}

Rewritten encode_channels(const Tensor& values, const Tensor& scales,
                          std::optional<std::size_t> axis, DType dtype, const Guide& guide) {
  const auto codes_of = [&](const Tensor& exact, const Tensor& rounding) {
    return Tensor(dtype, exact.shape(),
                  std::make_shared<ChannelCodes>(exact, scales, Channels(exact.shape(), axis),
                                                 dtype, rounding));
  };
  const auto values_of = [&](const Tensor& codes) {
    return scaled(codes, axis ? per_channel(codes, *axis, scales) : per_tensor(codes, scales));
  };
  const Tensor codes = codes_of(values, guide.choose_rounding([&](const Tensor& exact) {
    return values_of(codes_of(exact, constants(std::array{0.0F})));
  }));
  return {values_of(codes), {{"weight", codes}}};
}

}  // namespace weightcast::encodings
