// A module may use a parameter as it is and also compute with it, as Snake does with alpha and
// 1 / alpha. The export holds both, and only the first can be given new values.

#include <algorithm>
#include <array>
#include <cmath>

#include "graphs/fill.h"
#include "graphs/samples.h"

namespace weightcast::graphs {
namespace {

/// Literals are single numbers too, so only its value shows that one comes from a parameter.
bool is_function_of(float value, float p) {
  constexpr float f16_precision = 2e-3F;
  // These give the literals that every module has.
  if (p == 0 || p == 1) return false;
  const std::array results{-p,
                           1 / p,
                           1 - p,
                           1 + p,
                           p * p,
                           std::abs(p),
                           std::exp(p),
                           std::exp(-p),
                           std::sqrt(p),
                           std::log(p),
                           std::tanh(p),
                           1 / std::sqrt(p),
                           1 / (1 + std::exp(-p)),
                           std::log1p(std::exp(p))};
  return std::ranges::any_of(results, [&](float result) {
    return result != p && std::abs(result - value) < f16_precision * std::abs(value);
  });
}

bool is_bare(const Binding& binding) {
  return binding.purpose.duty == Duty::unknown && binding.operand.is_float();
}

/// Whether a constant that got no new values was made from the parameter beside it.
bool is_derived(const Binding& constant, const Binding& parameter) {
  const Tensor& value = constant.operand.value;
  const Tensor& old = parameter.operand.value;
  if (!constant.candidates.empty() || squeezed(value.shape()) != squeezed(old.shape()))
    return false;
  if (old.elements() > 1) return constant.scope.is_known();
  return is_function_of(sample_of(value).front(), sample_of(old).front());
}

/// Untrained, alpha and 1 / alpha are both all ones, and an exporter makes them one constant. A
/// norm's gain starts so too, but has a second use only where the norm runs twice.
bool may_be_merged(const Binding& other_use, const Binding& parameter) {
  const std::string_view leaf = leaf_of(parameter.listed.name);
  if (other_use.listed != parameter.listed || leaf == "weight" || leaf == "bias" ||
      parameter.scope.exporter != Exporter::dynamo) {
    return false;
  }
  const std::vector<float> old = sample_of(parameter.operand.value);
  return !varies(old) && (old.front() == 0 || old.front() == 1);
}

}  // namespace

std::vector<std::string> partly_folded(const Filling& filling) {
  const std::vector<Binding>& bindings = filling.graph.bindings;
  std::map<std::string_view, std::vector<std::size_t>> modules;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Binding& each = bindings[i];
    if (is_bare(each) && each.operand.value.elements() > 0) modules[each.scope.module].push_back(i);
  }
  std::set<std::string> names;
  for (const auto& [module, members] : modules) {
    for (const std::size_t index : members) {
      const Binding& whole = bindings[index];
      const std::optional<Tensor>& fresh = filling.tensors[index];
      if (!fresh || look_equal(whole.as(whole.listed), *fresh)) continue;
      const auto goes_stale = [&](std::size_t other) {
        if (!filling.tensors[other]) return is_derived(bindings[other], whole);
        return other != index && may_be_merged(bindings[other], whole);
      };
      if (std::ranges::any_of(members, goes_stale)) {
        names.insert(filling.alignment.to_source(whole.listed.name));
      }
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace weightcast::graphs
