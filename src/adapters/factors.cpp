#include "adapters/factors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "adapters/change.h"
#include "core/chunks.h"
#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/float_source.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "transforms/amended.h"
#include "transforms/rows.h"
#include "transforms/transpose.h"
#include "weightcast/values.h"

namespace weightcast::adapters {
namespace {

using Element = std::function<float(const Inputs&, std::uint64_t, std::uint64_t)>;

std::vector<float> all_values(const Tensor& tensor, Workspace& workspace) {
  std::vector<float> values(tensor.elements());
  if (!values.empty()) kernels::read_floats(decoded(tensor), 0, values, workspace);
  return values;
}

bool are_finite(std::span<const float> values) {
  return std::isfinite(kernels::active_kernels().peak(values.data(), values.size()));
}

class Computed final : public FloatSource {
 public:
  Computed(std::uint64_t columns, std::vector<Tensor> inputs, Element element)
      : columns_(columns), inputs_(std::move(inputs)), element_(std::move(element)) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    Inputs inputs;
    for (const Tensor& input : inputs_) inputs.push_back(all_values(input, workspace));
    for (float& value : out) {
      value = element_(inputs, first / columns_, first % columns_);
      ++first;
    }
    require_finite_result(out);
  }

 private:
  std::uint64_t columns_;
  std::vector<Tensor> inputs_;
  Element element_;
};

class Multiple final : public FloatSource {
 public:
  Multiple(Tensor values, double factor) : values_(std::move(values)), factor_(factor) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    kernels::read_floats(values_, first, out, workspace);
    for (float& value : out) value = static_cast<float>(value * factor_);
    require_finite_result(out);
  }

 private:
  Tensor values_;
  double factor_;
};

}  // namespace

Tensor computed(Shape shape, std::vector<Tensor> inputs, Element element) {
  auto source =
      std::make_shared<Computed>(columns_of(shape), std::move(inputs), std::move(element));
  return {DType::F32, std::move(shape), std::move(source)};
}

Tensor from_floats(Shape shape, std::span<const float> values) {
  const std::span bytes = std::as_bytes(values);
  return Tensor::from_bytes(DType::F32, std::move(shape), {bytes.begin(), bytes.end()});
}

void check_is_small(const Shape& shape) {
  constexpr std::uint64_t most_elements = std::uint64_t{1} << 28;
  if (checked_elements(DType::F32, shape) > most_elements) {
    fail<FormatError>("impossible size: it would need a factor of {} (the limit is {} elements)",
                      shape_text(shape), with_commas(most_elements));
  }
}

Tensor own(const Tensor& tensor) { return concatenated({tensor}, tensor.shape()); }

Tensor as_matrix(const Tensor& tensor) {
  return tensor.reshaped({rows_of(tensor), columns_of(tensor.shape())});
}

Tensor with_axes(const Tensor& tensor, std::size_t axes) {
  Shape shape = tensor.shape();
  shape.resize(std::max(axes, shape.size()), 1);
  return tensor.reshaped(shape);
}

Tensor along_axis(const Tensor& vector, std::size_t axis, std::size_t axes) {
  Shape shape(axes, 1);
  shape[axis] = vector.elements();
  return vector.reshaped(shape);
}

Tensor times(const Tensor& tensor, double factor) {
  if (factor == 1) return tensor;
  const Tensor result(DType::F32, tensor.shape(),
                      std::make_shared<Multiple>(decoded(tensor), factor));
  // BF16 has the range of F32. In F16, even a power of two can underflow.
  int exponent = 0;
  const bool is_power_of_two = std::abs(std::frexp(factor, &exponent)) == 0.5;
  return tensor.dtype() == DType::BF16 && is_power_of_two ? recode(result, DType::BF16) : result;
}

Tensor join_columns(const std::vector<Tensor>& matrices) {
  if (matrices.size() == 1) return matrices.front();
  std::vector<Tensor> columns;
  for (const Tensor& matrix : matrices) columns.push_back(transposed(matrix));
  return transposed(join_rows(std::move(columns)));
}

bool have_same_values(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  Workspace workspace;
  return &a.source() == &b.source() || all_values(a, workspace) == all_values(b, workspace);
}

bool look_alike(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  constexpr std::uint64_t longest = 4096;
  Workspace workspace;
  const auto middle_of = [&](const Tensor& tensor) {
    std::vector<float> values(std::min(longest, tensor.elements()));
    const std::uint64_t first = (tensor.elements() - values.size()) / 2;
    kernels::read_floats(decoded(tensor), first, values, workspace);
    return values;
  };
  return &a.source() == &b.source() || middle_of(a) == middle_of(b);
}

void require_finite(const Tensor& tensor, Workspace& workspace) {
  const Tensor values = decoded(tensor);
  for (const Range range : chunks_of(values)) {
    const Scratch<float> chunk(workspace, range.count);
    kernels::read_floats(values, range.first, chunk.span(), workspace);
    if (!are_finite(chunk.span())) fail<ValueError>("it holds NaN or infinity");
  }
}

void require_finite_result(std::span<const float> values) {
  if (are_finite(values)) return;
  fail<ValueError>(
      "it holds NaN or infinity once computed: the change overflows F32, or the model holds one, "
      "which verify would show");
}

FactorCache::Values FactorCache::values_of(const Tensor& factor) {
  constexpr std::uint64_t most_elements = std::uint64_t{8} << 20;
  constexpr std::size_t fewest_entries = 8;
  constexpr std::size_t most_entries = 256;
  const auto source_of = [](const Entry& entry) { return &entry.factor.source(); };
  {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, &factor.source(), source_of);
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->values;
    }
  }
  // Outside the lock, as one factor may be computed from others.
  Workspace workspace;
  auto values = std::make_shared<const std::vector<float>>(all_values(factor, workspace));
  const std::scoped_lock lock(mutex_);
  entries_.push_front({factor, values});
  elements_ += values->size();
  while (entries_.size() > (elements_ > most_elements ? fewest_entries : most_entries)) {
    elements_ -= entries_.back().values->size();
    entries_.pop_back();
  }
  return values;
}

}  // namespace weightcast::adapters
