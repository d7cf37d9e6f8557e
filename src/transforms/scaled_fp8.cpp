#include "transforms/scaled_fp8.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/byte_order.h"
#include "core/chunks.h"
#include "core/fail.h"
#include "core/once.h"
#include "encodings/arithmetic.h"
#include "encodings/grouping.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "kernels/plain/unbiased.h"
#include "transforms/keep_change.h"

namespace weightcast {
namespace {

constexpr float largest_code = 448;

class Scale final : public TensorSource {
 public:
  explicit Scale(Tensor values) : values_(std::move(values)) {}

  float get() const {
    return scale_.get([&] { return measure(); });
  }

  void read(Range /*range*/, std::span<std::byte> out, Workspace& /*workspace*/) const override {
    store(get(), out.data());
  }

 private:
  float measure() const {
    Workspace workspace;  // Separate, so that this pass adds nothing to the caller's loss.
    float peak = 0;
    for (const Range range : chunks_of(values_)) {
      const Scratch<float> chunk(workspace, range.count);
      kernels::read_floats(values_, range.first, chunk.span(), workspace);
      const float chunk_peak = kernels::active_kernels().peak(chunk.data(), range.count);
      if (!std::isfinite(chunk_peak)) {
        fail<ValueError>(
            "it holds {}, which scaled FP8 cannot; keep it in floating point with --rule",
            std::isnan(chunk_peak) ? "NaN" : "infinity");
      }
      peak = std::max(peak, chunk_peak);
    }
    return peak == 0 ? 1 : std::max(peak / largest_code, std::numeric_limits<float>::min());
  }

  Tensor values_;
  Once<float> scale_;
};

class Codes final : public TensorSource {
 public:
  Codes(Tensor values, std::shared_ptr<const Scale> scale, Rounding rounding)
      : values_(std::move(values)), scale_(std::move(scale)), rounding_(rounding) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const kernels::KernelSet& kernels = kernels::active_kernels();
    const kernels::Codec codec = kernels.codec(DType::F8_E4M3);
    const float scale = scale_->get();
    const Scratch<float> values(workspace, range.count);
    const Scratch<float> other(workspace, range.count);
    // Discard the error of the cast to F32, but keep its count of clamped values.
    const Loss before = std::exchange(workspace.loss, {});
    kernels::read_floats(values_, range.first, values.span(), workspace);
    const std::uint64_t clamped = std::exchange(workspace.loss, before).clamped;

    std::ranges::transform(values.span(), other.data(), [&](float value) {
      return std::clamp(value / scale, -largest_code, largest_code);
    });
    if (rounding_ == Rounding::unbiased) {
      kernels::round_unbiased(DType::F8_E4M3, range.first, other.span());
    }
    codec.encode(other.data(), out.data(), range.count);
    codec.decode(out.data(), other.data(), range.count);
    for (float& value : other.span()) value *= scale;
    workspace.loss += kernels.compare(values.data(), other.data(), range.count);
    workspace.loss.clamped += clamped;
  }

  std::uint64_t grain() const override { return values_.source().grain(); }

 private:
  Tensor values_;
  std::shared_ptr<const Scale> scale_;
  Rounding rounding_;
};

}  // namespace

Tensor to_scaled_fp8(const Tensor& tensor, std::optional<Clamp> clamp) {
  const auto source = std::make_shared<Scale>(recode(tensor, DType::F32, clamp));
  const Tensor scale(DType::F32, {}, source);
  const auto encode = [&](const Tensor& values, Rounding rounding) {
    return Tensor(DType::F8_E4M3, tensor.shape(),
                  std::make_shared<Codes>(recode(values, DType::F32, clamp), source, rounding));
  };
  const auto values_of = [&](const Tensor& codes) {
    return encodings::scaled(codes, encodings::per_tensor(codes, scale));
  };
  const Tensor codes = keeping_change(tensor, encode, values_of);
  const Encoding::Part marker{std::string(encodings::marker_name),
                              Tensor::from_bytes(DType::F8_E4M3, {0}, {})};
  return encodings::encoded(values_of(codes),
                            {.name = "FP8_SCALED",
                             .parts = {{"weight", codes}, {"scale_weight", scale}},
                             .marker = marker});
}

}  // namespace weightcast
