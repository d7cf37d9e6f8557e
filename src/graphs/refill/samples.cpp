#include "graphs/refill/samples.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/numbers.h"
#include "transforms/amended.h"

namespace weightcast::graphs {
namespace {

constexpr std::uint64_t corner = 16;

/// The relative distance is about 1.4 between unrelated weights, and seldom over 0.1 for a
/// fine-tune.
constexpr double farthest_drift = 0.5;
constexpr double largest_rescaling = 0.1;

struct Difference {
  double apart = 0;
  double size = 0;

  void add(const std::vector<float>& a, const std::vector<float>& b) {
    for (std::size_t i = 0; i < a.size(); ++i) {
      // Equal infinities are no difference.
      if (a[i] != b[i]) apart += std::pow(double{a[i]} - b[i], 2);
      if (std::isfinite(b[i])) size += double{b[i]} * b[i];
    }
  }

  double relative() const { return apart == 0 ? 0 : std::sqrt(apart / size); }
};

double dot_product(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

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

bool is_filled_with(const Tensor& tensor, float value) {
  return std::ranges::all_of(sample_of(tensor), [&](float each) { return each == value; });
}

bool look_equal(const Tensor& a, const Tensor& b) {
  return squeezed(a.shape()) == squeezed(b.shape()) && sample_of(a) == sample_of(b);
}

bool are_equal(const Tensor& a, const Tensor& b) { return look_equal(a, b) && distance(a, b) == 0; }

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  Difference difference;
  difference.add(a, b);
  return difference.relative();
}

double distance(const Tensor& a, const Tensor& b) {
  const Tensor left = in_single_elements(a);
  const Tensor right = in_single_elements(b);
  const std::uint64_t step =
      std::max({std::uint64_t{1} << 18, left.source().grain(), right.source().grain()});
  Difference difference;
  Workspace workspace;
  std::vector<float> of_left;
  std::vector<float> of_right;
  for (std::uint64_t first = 0; first < a.elements(); first += step) {
    of_left.resize(std::min(step, a.elements() - first));
    of_right.resize(of_left.size());
    kernels::read_floats(left, first, of_left, workspace);
    kernels::read_floats(right, first, of_right, workspace);
    difference.add(of_left, of_right);
  }
  return difference.relative();
}

Kinship kinship(const Tensor& constant, bool is_quantized, const Tensor& fresh) {
  constexpr double farthest_tuning = 0.75;
  constexpr double most_decay = 0.02;
  constexpr double deviations = 4;
  constexpr double least_cosine = 0.98;
  constexpr double least_factor = 1.25;
  constexpr std::uint64_t fewest_to_align = 8;
  const std::vector<float> old = sample_of(constant);
  const std::vector<float> values = sample_of(fresh);
  if (old == values) return {.is_tuned = true};
  const std::uint64_t count = std::min<std::uint64_t>(old.size(), constant.elements());
  const double size = dot_product(old, old);
  const double slope = dot_product(old, values) / size;
  const double growth = std::sqrt(dot_product(values, values) / size);
  // `scatter` is how far noise alone moves the slope. A slope much further from 1 means a factor.
  const double scatter =
      std::sqrt(std::max(0.0, growth * growth - slope * slope) / static_cast<double>(count));
  // Unless they are quantized, trained weights are 0 only where a mask was multiplied in.
  const bool is_masked =
      !is_quantized && std::ranges::count(old, 0.0F) > 2 * std::ranges::count(values, 0.0F) + 2;
  if (distance(values, old) < farthest_tuning && !is_masked &&
      std::abs(slope - 1) < most_decay + deviations * scatter) {
    return {.is_tuned = true};
  }
  const bool is_multiple = count >= fewest_to_align && varies(old) &&
                           slope / growth > least_cosine &&
                           std::max(growth, 1 / growth) > least_factor;
  return {.factor = is_multiple ? std::optional(1 / growth) : std::nullopt};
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
