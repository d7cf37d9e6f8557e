#include "quantize/sampled_error.h"

#include <algorithm>
#include <cmath>

#include "core/chunks.h"
#include "encodings/arithmetic.h"
#include "kernels/numbers.h"
#include "transforms/amended.h"
#include "transforms/encode.h"

namespace weightcast {
namespace {

struct Sample {
  std::vector<float> values;
  /// One for each value, or none.
  std::vector<float> importance;
};

/// Runs of whole blocks from rows spread evenly. They take the columns in turn, because a few
/// columns can hold most of the importance.
std::vector<Range> runs_in(const Tensor& matrix) {
  if (matrix.elements() <= sampled_elements) return {{0, matrix.elements()}};
  const std::uint64_t columns = matrix.shape().back();
  const std::uint64_t rows = matrix.elements() / columns;
  const std::vector<Range> stretches = cut(columns, 2 * common_block);
  const std::uint64_t count = sampled_elements / stretches.front().count;
  std::vector<Range> runs;
  for (std::uint64_t k = 0; k < count; ++k) {
    const Range stretch =
        stretches[count < stretches.size() ? k * stretches.size() / count : k % stretches.size()];
    runs.push_back({(2 * k + 1) * rows / (2 * count) * columns + stretch.first, stretch.count});
  }
  return runs;
}

Sample sample_of(const Tensor& matrix, const std::vector<Range>& runs,
                 std::span<const float> of_columns, std::span<const float> of_rows,
                 Workspace& workspace) {
  const Tensor floats = decoded(matrix);
  const std::uint64_t columns = matrix.shape().back();
  const std::uint64_t per_expert =
      matrix.elements() / std::max<std::uint64_t>(of_columns.size() / columns, 1);
  Sample sample;
  for (const Range run : runs) {
    sample.values.resize(sample.values.size() + run.count);
    kernels::read_floats(floats, run.first, std::span(sample.values).last(run.count), workspace);
    if (of_columns.empty() && of_rows.empty()) continue;
    for (std::uint64_t i = run.first; i < run.first + run.count; ++i) {
      sample.importance.push_back(of_rows.empty()
                                      ? of_columns[i / per_expert * columns + i % columns]
                                      : of_rows[i / columns]);
    }
  }
  // NaN and infinity count as zero here: the conversion will refuse them, and can say where they
  // are.
  std::ranges::replace_if(sample.values, [](float value) { return !std::isfinite(value); }, 0.0F);
  return sample;
}

/// Caps the importance at its 98th percentile. Trained models have a few inputs that dwarf all
/// others, on a few tokens only. The search fits their weights well in any type, and if they
/// counted in full, the whole matrix would seem to need no bits.
std::vector<float> capped(std::vector<float> importance) {
  std::vector<float> sorted = importance;
  const auto high = sorted.begin() + static_cast<std::ptrdiff_t>(sorted.size() * 98 / 100);
  std::ranges::nth_element(sorted, high);
  if (sorted.empty() || *high == 0) return {};
  for (float& each : importance) each = std::min(each, *high);
  return importance;
}

double relative_error(std::span<const float> restored, std::span<const float> values,
                      std::span<const float> counts_for) {
  double error = 0;
  double signal = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double share = counts_for.empty() ? 1 : counts_for[i];
    const double value = values[i];
    error += share * (restored[i] - value) * (restored[i] - value);
    signal += share * value * value;
  }
  return signal > 0 ? error / signal : 0;
}

}  // namespace

std::vector<double> sampled_errors(const Tensor& matrix,
                                   std::span<const encodings::Scheme* const> schemes,
                                   Workspace& workspace) {
  constexpr std::uint64_t fewest_rows = 4;
  const std::uint64_t columns = matrix.shape().back();
  const std::uint64_t all_rows = matrix.elements() / columns;
  const std::uint64_t rows = std::min(all_rows, std::max(fewest_rows, sampled_elements / columns));
  std::vector<Range> runs;
  for (std::uint64_t k = 0; k < rows; ++k) {
    runs.push_back({(2 * k + 1) * all_rows / (2 * rows) * columns, columns});
  }
  const Sample sample = sample_of(matrix, runs, {}, {}, workspace);
  const Tensor original = encodings::constants(sample.values).reshaped({rows, columns});
  std::vector<double> errors;
  std::vector<float> restored(sample.values.size());
  for (const encodings::Scheme* scheme : schemes) {
    kernels::read_floats(encode_as(original, *scheme, {}), 0, restored, workspace);
    errors.push_back(relative_error(restored, sample.values, {}));
  }
  return errors;
}

std::vector<double> sampled_errors(const Tensor& matrix, std::span<const DType> types,
                                   const Search& search, std::span<const float> row_importance,
                                   Workspace& workspace) {
  const Sample sample =
      sample_of(matrix, runs_in(matrix), search.importance, row_importance, workspace);
  const Tensor original = encodings::constants(sample.values);
  Search in_sample{search.is_thorough};
  if (!search.importance.empty()) in_sample.importance = sample.importance;

  const std::vector<float> counts_for = capped(sample.importance);
  std::vector<double> errors;
  std::vector<float> restored(sample.values.size());
  for (const DType dtype : types) {
    // Clamped, a value that is too large for the type shows as a large error.
    kernels::read_floats(recode(original, dtype, Clamp{}, in_sample), 0, restored, workspace);
    // Half of the score is unweighted, as calibration sees only some of the inputs the model will
    // meet.
    errors.push_back((relative_error(restored, sample.values, counts_for) +
                      relative_error(restored, sample.values, {})) /
                     2);
  }
  return errors;
}

}  // namespace weightcast
