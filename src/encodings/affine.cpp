#include "encodings/affine.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/job/bands.h"
#include "core/strided_view.h"
#include "encodings/arithmetic.h"
#include "encodings/pass_over.h"
#include "encodings/reading.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "kernels/plain/unbiased.h"

namespace weightcast::encodings {
namespace {

using kernels::read_floats;
using Buffers = std::span<const std::span<std::byte>>;

/// The finite levels of some codes, in ascending order.
class Ladder {
 public:
  explicit Ladder(const Codes& stored) {
    std::vector<float> levels = stored.levels;
    if (levels.empty()) {
      std::array<std::uint8_t, 256> bytes{};
      std::iota(bytes.begin(), bytes.end(), 0);
      levels.resize(bytes.size());
      kernels::decode(stored.stored.dtype(), std::as_bytes(std::span(bytes)).data(), levels);
    }
    bits_ = std::countr_zero(levels.size());
    for (std::size_t code = 0; code < levels.size(); ++code) {
      if (std::isfinite(levels[code])) {
        rungs_.push_back({levels[code], static_cast<std::uint16_t>(code)});
      }
    }
    std::ranges::stable_sort(rungs_, {}, &Rung::level);
    rungs_.erase(std::ranges::unique(rungs_, {}, &Rung::level).begin(), rungs_.end());
  }

  struct Rung {
    float level;
    std::uint16_t code;
  };

  unsigned bits() const { return bits_; }
  float bottom() const { return rungs_.front().level; }
  float top() const { return rungs_.back().level; }
  /// How far beyond either end a level may lie and still round to it.
  float slack() const { return (top() - rungs_[rungs_.size() - 2].level) / 2; }

  /// Rounds to nearest, or by the draw for `element` if `change` is less than the step at `level`.
  const Rung& round(float level, float change, std::uint64_t element) const {
    const auto above =
        std::ranges::upper_bound(rungs_.begin() + 1, rungs_.end() - 1, level, {}, &Rung::level);
    const Rung& below = above[-1];
    const float step = above->level - below.level;
    // Undoing the scale leaves a trace of error, which must not pass for a change.
    const bool is_small = std::abs(change) < step && std::abs(change) > step * 0x1p-14F;
    return (level - below.level) / step > (is_small ? kernels::draw(element, level) : 0.5F) ? *above
                                                                                            : below;
  }

 private:
  unsigned bits_;
  std::vector<Rung> rungs_;
};

struct BlockScale {
  float scale;
  float offset;
};

/// The old scale and offset if they still suit values from `low` to `high`, and else new ones.
BlockScale refitted(BlockScale old, float low, float high, const Ladder& ladder, bool has_offsets) {
  const float needed = has_offsets ? (high - low) / (ladder.top() - ladder.bottom())
                                   : std::max(-low, high) / ladder.top();
  const bool reaches = low >= old.offset + old.scale * (ladder.bottom() - ladder.slack()) &&
                       high <= old.offset + old.scale * (ladder.top() + ladder.slack());
  if (reaches && (needed == 0 || needed >= old.scale / 8)) return old;
  return {needed, has_offsets ? low - needed * ladder.bottom() : 0};
}

/// The scales and any offsets for `values`, in their stored types.
std::vector<Tensor> refitted_scales(const Affine& old, const Tensor& values,
                                    const std::shared_ptr<const Ladder>& ladder) {
  const std::uint64_t length = old.blocks[1];
  const std::uint64_t across = old.blocks[2];
  std::vector<Tensor> stored{old.scales.tensor};
  if (old.offsets) stored.push_back(old.offsets->tensor);
  const auto refit = [=](Range rows, Buffers out, Workspace& workspace) {
    const std::uint64_t count = rows.count * across;
    const Scratch<float> weights(workspace, count * length);
    const Scratch<float> numbers(workspace, 2 * count);
    read_exact(values, rows.first * length * across, weights.span(), workspace);
    if (!std::isfinite(kernels::active_kernels().peak(weights.data(), count * length))) {
      fail<ValueError>("it holds NaN or infinity, which no scale can reach; pass --type");
    }
    std::ranges::fill(numbers.span(), 0.0F);
    for (std::size_t k = 0; k < stored.size(); ++k) {
      read_floats(stored[k], rows.first * across, numbers.span().subspan(k * count, count),
                  workspace);
    }
    for (std::uint64_t block = 0; block < count; ++block) {
      const float* first = weights.data() + block / across * across * length + block % across;
      float low = *first;
      float high = *first;
      for (std::uint64_t i = 1; i < length; ++i) {
        low = std::min(low, first[i * across]);
        high = std::max(high, first[i * across]);
      }
      float& scale = numbers.data()[block];
      float& offset = numbers.data()[count + block];
      const BlockScale fit = refitted({scale, offset}, low, high, *ladder, stored.size() > 1);
      scale = fit.scale;
      offset = fit.offset;
    }
    for (std::size_t k = 0; k < stored.size(); ++k) {
      kernels::active_kernels()
          .codec(stored[k].dtype())
          .encode(numbers.data() + k * count, out[k].data(), count);
    }
  };
  std::vector<BandedPart> parts;
  for (const Tensor& part : stored) parts.push_back({part.dtype(), part.shape()});
  return encode_in_bands({values.reshaped({old.blocks[0], length * across})}, parts, refit);
}

/// The one scale of a weight that is a single block, and so too large for a band.
Tensor refitted_single_scale(const Affine& old, const Tensor& values,
                             const std::shared_ptr<const Ladder>& ladder) {
  const Tensor peak = measured({}, peak_pass(values, "scaled codes"));
  const auto refit = [=, stored = old.scales.tensor](std::size_t /*step*/, std::span<double> scale,
                                                     Workspace& workspace) {
    const float most = scalar_in(peak, workspace);
    scale[0] = refitted({scalar_in(stored, workspace), 0}, 0, most, *ladder, false).scale;
  };
  return measured({}, {{peak}, refit});
}

/// Computes a few numbers once, for a reader that would ask for each of them many times.
Tensor remembered(const Tensor& numbers) {
  return measured(numbers.shape(),
                  pass_over(numbers, [](std::uint64_t first, auto chunk, auto all) {
                    std::ranges::copy(chunk, &all[first]);
                  }));
}

/// The stored codes of `after` under the scales of `affine`.
Tensor codes_for(const Affine& affine, const Tensor& before, const Tensor& after,
                 const std::shared_ptr<const Ladder>& ladder) {
  const Shape& blocks = affine.blocks;
  const BitPacking packing(ladder->bits());
  const auto spread = [&](const Tensor& numbers) {
    return strided_view(affine.is_turned ? remembered(numbers) : numbers,
                        {0, blocks, {blocks[2], 0, 1}});
  };
  std::vector<Tensor> inputs{after, before, spread(affine.scales.tensor)};
  if (affine.offsets) inputs.push_back(spread(affine.offsets->tensor));
  for (Tensor& input : inputs) {
    if (affine.is_turned) input = turned(input.reshaped({blocks[0], blocks[1]}));
    input = input.reshaped({input.elements() / packing.run_codes(), packing.run_codes()});
  }
  const auto encode = [=, is_turned = affine.is_turned](Range runs, Buffers out,
                                                        Workspace& workspace) {
    const std::uint64_t first = runs.first * packing.run_codes();
    const std::uint64_t count = runs.count * packing.run_codes();
    const Scratch<float> numbers(workspace, 4 * count);
    const Scratch<std::uint16_t> codes(workspace, count);
    std::ranges::fill(numbers.span(), 0.0F);
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      read_exact(inputs[k], first, numbers.span().subspan(k * count, count), workspace);
    }
    const float* wanted = numbers.data();
    float* held = numbers.data() + count;
    for (std::uint64_t i = 0; i < count; ++i) {
      const float scale = numbers.data()[2 * count + i];
      const float offset = numbers.data()[3 * count + i];
      const auto in_levels = [&](float value) { return scale == 0 ? 0 : value / scale; };
      // Both orientations must make the same draws.
      const std::uint64_t place = first + i;
      const std::uint64_t element =
          is_turned ? place % blocks[0] * blocks[1] + place / blocks[0] : place;
      const Ladder::Rung& rung =
          ladder->round(in_levels(wanted[i] - offset), in_levels(wanted[i] - held[i]), element);
      codes.data()[i] = rung.code;
      held[i] = rung.level * scale + offset;
    }
    packing.pack(codes.span(), out[0].data());
    workspace.loss += kernels::active_kernels().compare(wanted, held, count);
  };
  const Tensor& stored = affine.codes.stored;
  return encode_in_bands(inputs, {{stored.dtype(), stored.shape()}}, encode).front();
}

Tensor affine_values(const Affine& affine) {
  const Shape& blocks = affine.blocks;
  const Tensor numbers =
      affine.is_turned ? turned(numbers_of(affine.codes, {blocks[1], blocks[0]})).reshaped(blocks)
                       : numbers_of(affine.codes, blocks);
  Scaling scaling = blocks[2] == 1 ? Scaling{affine.scales.tensor, blocks[1], 1, blocks[1]}
                                   : Scaling{affine.scales.tensor, blocks[2], blocks[1], 1};
  if (affine.offsets) scaling.offsets = affine.offsets->tensor;
  return scaled(numbers, std::move(scaling));
}

bool can_be_rewritten(const Affine& affine) {
  const auto is_writable = [](const Encoding::Part& part) {
    const DType dtype = part.tensor.dtype();
    return dtype == DType::F32 || dtype == DType::F16 || dtype == DType::BF16;
  };
  const bool is_single = affine.scales.tensor.elements() == 1;
  return (!affine.codes.levels.empty() || info(affine.codes.stored.dtype()).block_bytes == 1) &&
         is_writable(affine.scales) &&
         (!affine.offsets || (is_writable(*affine.offsets) && !is_single));
}

}  // namespace

Decoding decode_affine(const Affine& affine) {
  const Tensor before = affine_values(affine);
  if (!can_be_rewritten(affine)) return {before};
  return {before, [=](const Tensor& after, const Guide& /*guide*/) {
            const auto ladder = std::make_shared<const Ladder>(affine.codes);
            const std::vector<Tensor> scales =
                affine.scales.tensor.elements() == 1
                    ? std::vector{refitted_single_scale(affine, after, ladder)}
                    : refitted_scales(affine, after, ladder);
            Affine fresh = affine;
            fresh.scales.tensor = scales.front();
            if (fresh.offsets) fresh.offsets->tensor = scales.back();
            const Tensor codes = codes_for(fresh, before, after, ladder);
            // A row of values would otherwise take a band of transposed codes for each weight.
            fresh.is_turned = false;
            fresh.codes.stored = affine.is_turned ? codes_for(fresh, before, after, ladder) : codes;
            Rewritten result{affine_values(fresh), {{"weight", codes}, fresh.scales}};
            if (fresh.offsets) result.parts.push_back(*fresh.offsets);
            return result;
          }};
}

}  // namespace weightcast::encodings
