#include "encodings/quantizers/row_bands.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/chunks.h"
#include "core/fail.h"
#include "core/float_source.h"
#include "core/sizes.h"
#include "encodings/arithmetic.h"
#include "encodings/kept_scale.h"
#include "encodings/pass_over.h"
#include "encodings/reading.h"
#include "kernels/numbers.h"

namespace weightcast::encodings {
namespace {

using kernels::read_floats;
using kernels::RowFormat;
using kernels::RowKind;

RowFormat completed(const RowLayout& layout, const Tensor& tensor_scale, std::span<float> codebook,
                    Workspace& workspace) {
  RowFormat format = layout.format;
  if (layout.codebook) read_floats(*layout.codebook, 0, codebook, workspace);
  format.codebook = codebook;
  format.tensor_scale = scalar_in(tensor_scale, workspace);
  return format;
}

class RowValues final : public FloatSource {
 public:
  RowValues(RowLayout layout, RowSource source)
      : layout_(std::move(layout)), source_(std::move(source)) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    const std::uint64_t columns = layout_.format.columns;
    const std::uint64_t lead = first % columns;
    const Range rows{first / columns, round_up(lead + out.size(), columns) / columns};
    RowBand band(layout_, source_.tensor_scale, rows, workspace);
    source_.fill(band, workspace);
    const Scratch<float> values(workspace, band.elements());
    band.codec.decode(band.codes(), band.scales(), values.span());
    std::copy_n(values.data() + lead, out.size(), out.data());
  }

  std::vector<Tensor> inputs() const override { return source_.inputs; }

 private:
  RowLayout layout_;
  RowSource source_;
};

/// Encodes `weights` into the band, from its row `row` on.
Loss encode_into(RowBand& band, std::uint64_t row, std::span<const float> weights,
                 const std::vector<float>& importance) {
  if (!std::ranges::is_sorted(band.format.codebook)) {
    fail<UnsupportedError>("its codebook is not in ascending order; encode it anew with --type");
  }
  const std::optional<Loss> loss = band.codec.encode(
      weights, importance.empty() ? nullptr : importance.data(), band.scales(row), band.codes(row));
  if (loss) return *loss;
  const float peak = kernels::active_kernels().peak(weights.data(), weights.size());
  fail<ValueError>("it holds {}, which no scale can reach; keep it in floating point with --rule",
                   std::isnan(peak)   ? "NaN"
                   : std::isinf(peak) ? "infinity"
                                      : "a huge value");
}

/// Whether most of a row's change lies where rounding to nearest would take back over about 2% of
/// it.
bool is_small_change(const RowBand& band, std::uint64_t row, std::span<const float> before,
                     std::span<const float> change) {
  // That begins where the change is under half a step, or 1.7 times the error of rounding.
  constexpr double most_errors = 1.7;
  const RowFormat& format = band.format;
  const auto squares = [](std::span<const float> values) {
    double sum = 0;
    for (const double value : values) sum += value * value;
    return sum;
  };
  if (format.block() == 0) {
    const double step = *band.scales(row).of_rows;
    return squares(change) <=
           most_errors * most_errors * step * step / 12 * static_cast<double>(change.size());
  }
  // Small floats have their widest steps at the top, where flat weights are many.
  const double relative_error = format.kind == RowKind::mxfp8   ? 0.035
                                : format.kind == RowKind::nvfp4 ? 0.11
                                                                : 1.2 / (1U << format.bits());
  const double most_change = most_errors * relative_error;
  // Steps go with the size of the weights that share a scale, or that a rotation has mixed.
  const std::size_t run = std::max(format.rotation, format.block());
  double small = 0;
  double all = 0;
  for (std::size_t i = 0; i + run <= change.size(); i += run) {
    const double changed = squares(change.subspan(i, run));
    all += changed;
    small += changed <= most_change * most_change * squares(before.subspan(i, run)) ? changed : 0;
  }
  return small >= 0.75 * all;
}

Tensor tensor_scale_for(const RowLayout& layout, const Tensor& values) {
  if (layout.format.kind != RowKind::nvfp4) return constants(std::array{1.0F});
  FirstPass pass = peak_pass(values, "NVFP4");
  pass.finish = [](std::span<double> peak) {
    peak[0] = kernels::nvfp4_tensor_scale(static_cast<float>(peak[0]));
  };
  return measured({}, std::move(pass));
}

/// Fills the band with the codes of `base`, and with block scales that make up for a tensor scale
/// that has grown.
void fill_from(const RowLayout& layout, const RowSource& base, RowBand& band,
               Workspace& workspace) {
  const float ratio = scalar_in(base.tensor_scale, workspace) / band.format.tensor_scale;
  if (ratio == 1) {
    base.fill(band, workspace);
    return;
  }
  RowBand old(layout, base.tensor_scale, band.rows, workspace);
  base.fill(old, workspace);
  std::ranges::copy(old.code_bytes.span(), band.codes());
  const std::span<float> scales = band.block_scales.span();
  std::ranges::transform(old.block_scales.span(), scales.begin(),
                         [=](float scale) { return scale * ratio; });
  // The very smallest scales lose a bit when they are stored.
  const kernels::Codec codec = kernels::active_kernels().codec(DType::F8_E4M3);
  const Scratch<std::byte> stored(workspace, scales.size());
  codec.encode(scales.data(), stored.data(), scales.size());
  codec.decode(stored.data(), scales.data(), scales.size());
}

}  // namespace

RowBand::RowBand(const RowLayout& layout, const Tensor& tensor_scale, Range range,
                 Workspace& workspace)
    : rows(range),
      codebook(layout.codebook ? layout.codebook->elements() : 0),
      format(completed(layout, tensor_scale, codebook, workspace)),
      codec(format),
      code_bytes(workspace, range.count * format.bytes_per_row()),
      row_scales(workspace, range.count),
      block_scales(workspace, range.count * format.blocks_per_row()) {}

Tensor values_of(const RowLayout& layout, const RowSource& source) {
  return {DType::F32,
          {layout.rows, layout.format.columns},
          std::make_shared<RowValues>(layout, source)};
}

RowSource encoding_of(const RowLayout& layout, const Tensor& values,
                      std::vector<float> importance) {
  const Tensor scale = tensor_scale_for(layout, values);
  const auto fill = [values, importance = std::move(importance)](RowBand& band,
                                                                 Workspace& workspace) {
    // A band may be a whole tile of 128 rows, which is too much for the cache.
    const std::uint64_t columns = band.format.columns;
    Loss loss;
    for (const Range rows :
         cut(band.rows.count, round_up(chunk_length(values), columns) / columns)) {
      const Scratch<float> weights(workspace, rows.count * columns);
      loss.clamped += read_exact(values, band.first_element() + rows.first * columns,
                                 weights.span(), workspace);
      loss += encode_into(band, rows.first, weights.span(), importance);
    }
    return loss;
  };
  return {{values, scale}, scale, fill};
}

RowSource merging_into(const RowLayout& layout, const RowSource& base, const Tensor& before,
                       const Tensor& after, std::vector<float> importance) {
  const Tensor scale = kept_scale(base.tensor_scale, tensor_scale_for(layout, after), 1.1F);
  const auto fill = [=, importance = std::move(importance)](RowBand& band, Workspace& workspace) {
    const std::uint64_t columns = band.format.columns;
    const float old_scale = scalar_in(base.tensor_scale, workspace);
    const bool keeps_codes = old_scale > 0 && band.format.tensor_scale >= old_scale;
    if (keeps_codes) fill_from(layout, base, band, workspace);
    const Scratch<float> olds(workspace, band.elements());
    const Scratch<float> news(workspace, band.elements());
    const Scratch<float> other(workspace, columns);
    Loss loss;
    read_exact(before, band.first_element(), olds.span(), workspace);
    loss.clamped = read_exact(after, band.first_element(), news.span(), workspace);
    for (std::uint64_t row = 0; row < band.rows.count; ++row) {
      const std::span<const float> old = olds.span().subspan(row * columns, columns);
      const std::span<const float> wanted = news.span().subspan(row * columns, columns);
      std::ranges::transform(wanted, old, other.data(), std::minus());
      if (!keeps_codes || !is_small_change(band, row, old, other.span())) {
        loss += encode_into(band, row, wanted, importance);
        continue;
      }
      band.codec.add_unbiased(band.first_element() + row * columns, other.span(), band.scales(row),
                              band.codes(row));
      band.codec.decode(band.codes(row), band.scales(row), other.span());
      loss += kernels::active_kernels().compare(wanted.data(), other.data(), columns);
    }
    return loss;
  };
  std::vector<Tensor> inputs{after, before, scale};
  inputs.insert(inputs.end(), base.inputs.begin(), base.inputs.end());
  return {std::move(inputs), scale, fill};
}

}  // namespace weightcast::encodings
