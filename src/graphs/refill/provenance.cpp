#include "graphs/refill/provenance.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/text/pattern.h"
#include "core/text/text.h"
#include "graphs/refill/samples.h"
#include "kernels/numbers.h"

namespace weightcast::graphs {
namespace {

const std::array famous_numbers{// In the forms of GELU.
                                0.044715, 1.702, std::sqrt(2 / std::numbers::pi),
                                // In angles and logarithms.
                                std::numbers::pi, 2 * std::numbers::pi, std::numbers::pi / 2,
                                std::numbers::pi / 180, std::numbers::log2e,
                                // The means and deviations of ImageNet's colours.
                                0.485, 0.456, 0.406, 0.229, 0.224, 0.225};

/// How well a type holds a number, and so how round one must be for that to be no accident.
struct Precision {
  double error;
  int digits;
  /// The most significant bits of a size. In 16 bits, nearly every number is a power of some size.
  int size_bits;
  /// The error of the numbers that are too small for the full precision.
  double least_error = 0;
};

Precision precision_of(DType dtype) {
  if (dtype == DType::F16) return {5e-4, 2, 4, 3e-8};
  return dtype == DType::BF16 ? Precision{4e-3, 2, 3} : Precision{1.2e-7, 4, 16};
}

bool is_round_number(double value, Precision precision) {
  constexpr double largest_size = 65536;
  const double size = std::abs(value);
  if (size == 0 || std::isinf(size)) return true;
  const auto is_it = [&](double exact) {
    return std::abs(exact - size) <= std::max(precision.error * size, precision.least_error);
  };
  const double unit = std::pow(10, std::floor(std::log10(size)) + 1 - precision.digits);
  // Attention scales by powers of a head's size, and T5 divides by the logarithm of a count.
  const auto nearest_size = [&](double near) {
    const double step =
        std::exp2(std::max(0.0, std::floor(std::log2(near)) + 1 - precision.size_bits));
    return std::round(near / step) * step;
  };
  const auto is_power_of_a_size = [&](double power) {
    const double whole = power == 1 ? std::round(size) : nearest_size(std::pow(size, 1 / power));
    return whole <= largest_size && is_it(std::pow(whole, power));
  };
  return is_it(std::round(size / unit) * unit) || std::ranges::any_of(famous_numbers, is_it) ||
         std::ranges::any_of(std::array{1.0, -1.0, 0.5, -0.5, -0.25}, is_power_of_a_size) ||
         (std::exp(size) <= largest_size && is_it(std::log(nearest_size(std::exp(size)))));
}

bool is_geometric(const std::vector<float>& values, Precision precision) {
  constexpr std::size_t fewest_terms = 4;
  constexpr double least_step = 0.02;
  const double tolerance = std::max(1e-5, 4 * precision.error);
  if (values.size() < fewest_terms) return false;
  const double ratio = double{values[1]} / values[0];
  if (!(std::abs(ratio - 1) > least_step)) return false;
  const auto breaks = [&](double a, double b) {
    return !(std::abs(b / a / ratio - 1) < tolerance);
  };
  return std::ranges::adjacent_find(values, breaks) == values.end();
}

bool is_mask(const Tensor& tensor) {
  constexpr float far_below = -9000;
  const std::vector<float> values = sample_of(tensor);
  const auto hides = [](float value) { return value < far_below; };
  return std::ranges::any_of(values, hides) &&
         std::ranges::all_of(values, [&](float value) { return value == 0 || hides(value); });
}

/// Dynamo records each call with its arguments, as in "linear(%x, %p_fc_weight)". `kind` is 'p' for
/// a parameter, 'b' for a buffer and 'c' for any other tensor that a module holds.
bool call_takes(const Node& node, char kind, std::string_view name) {
  std::string argument = fmt::format("%{}_{}", kind, lowercase(name));
  std::ranges::replace(argument, '.', '_');
  const std::string call = lowercase(node.text("pkg.torch.onnx.fx_node"));
  return call.find(argument + ',') != std::string::npos ||
         call.find(argument + ')') != std::string::npos;
}

}  // namespace

bool is_recorded_parameter(const Net& net, const Binding& binding) {
  const std::string& name = binding.listed.name;
  if (binding.candidates.empty()) return false;
  if (call_takes(net.nodes[binding.use.node], 'p', name)) return true;
  // Dynamo names a folded value after its last operation, as if it were the model's own parameter.
  if (binding.scope.exporter == Exporter::dynamo && parent_of(name).empty()) return false;
  const std::optional<Parameter> own = own_name(binding.operand);
  return own && own->name == name;
}

bool is_structural(const Net& net, const Binding& binding) {
  static const Pattern takes_settings("^(Resize|Upsample|Interpolate|Dropout)$");
  const Node& node = net.nodes[binding.use.node];
  const Operand& operand = binding.operand;
  return binding.purpose.duty == Duty::filler || operand.value.elements() == 0 ||
         (binding.use.input > 0 && takes_settings.found_in(node.op)) || is_literal(binding) ||
         (binding.purpose.duty == Duty::unknown &&
          (call_takes(node, 'b', operand.name) || call_takes(node, 'c', operand.name))) ||
         is_mask(operand.value);
}

bool is_regular(const Tensor& tensor) {
  constexpr std::uint64_t most_terms = 16;
  const Precision precision = precision_of(tensor.dtype());
  const auto is_round = [&](float value) { return is_round_number(value, precision); };
  if (std::ranges::all_of(sample_of(tensor), is_round)) return true;
  std::vector<float> first(std::min(most_terms, tensor.elements()));
  Workspace workspace;
  kernels::read_floats(in_single_elements(tensor), 0, first, workspace);
  return squeezed(tensor.shape()).size() == 1 && is_geometric(first, precision);
}

std::string constant_label(const Binding& binding) {
  const std::string& name = binding.operand.name;
  return child_of(binding.scope.module, name.substr(name.rfind('/') + 1));
}

}  // namespace weightcast::graphs
