#include "graphs/samples.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/numbers.h"
#include "transforms/amended.h"

namespace weightcast::graphs {
namespace {

constexpr std::uint64_t corner = 16;

/// Unrelated weights lie 1.4 apart, and fine-tunes seldom more than a tenth.
constexpr double farthest_drift = 0.5;
constexpr double largest_rescaling = 0.1;

}  // namespace

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Tensor in_single_elements(const Tensor& tensor) {
  if (info(tensor.dtype()).kind != Kind::quantized) return tensor;
  const std::optional<Amendment> change = amendment_of(tensor);
  return change ? amended(decoded(change->original), change->values) : decoded(tensor);
}

std::vector<float> sample_of(const Tensor& tensor) {
  const Tensor plain = in_single_elements(tensor);
  const Shape shape = squeezed(tensor.shape());
  const bool is_matrix = shape.size() == 2;
  const std::uint64_t columns = is_matrix ? shape[1] : tensor.elements();
  const std::uint64_t height = is_matrix ? std::min(corner, shape[0]) : 1;
  const std::uint64_t width = std::min(is_matrix ? corner : corner * corner, columns);
  std::vector<float> values(2 * height * width);
  Workspace workspace;
  for (std::uint64_t row = 0; row < height && width > 0; ++row) {
    const std::span<float> out = std::span(values).subspan(2 * row * width, 2 * width);
    kernels::read_floats(plain, row * columns, out.first(width), workspace);
    kernels::read_floats(plain, tensor.elements() - row * columns - width, out.last(width),
                         workspace);
  }
  return values;
}

bool varies(const std::vector<float>& sample) {
  return std::ranges::adjacent_find(sample, std::not_equal_to()) != sample.end();
}

bool started_at_zero(const Tensor& gain) {
  const std::vector<float> sample = sample_of(gain);
  const auto others = std::ranges::count_if(sample, [](float value) { return value <= 0; });
  return 5 * others > std::ssize(sample);
}

bool look_equal(const Tensor& a, const Tensor& b) {
  return squeezed(a.shape()) == squeezed(b.shape()) && sample_of(a) == sample_of(b);
}

double drift(const std::vector<float>& old, const std::vector<float>& fresh) {
  double size = 0;
  double along = 0;
  double apart = 0;
  double apart_plus_one = 0;
  for (std::size_t i = 0; i < old.size() && i < fresh.size(); ++i) {
    const double a = old[i];
    const double b = fresh[i];
    size += a * a;
    along += a * b;
    apart += (a - b) * (a - b);
    apart_plus_one += (a - b - 1) * (a - b - 1);
  }
  const double distance = std::sqrt(apart / size);
  const bool is_near = old.size() == fresh.size() && distance < farthest_drift &&
                       std::abs(along / size - 1) < largest_rescaling && apart < apart_plus_one;
  return is_near ? distance : std::numeric_limits<double>::infinity();
}

}  // namespace weightcast::graphs
