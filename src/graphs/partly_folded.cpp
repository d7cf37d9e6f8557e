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

/// Whether the module computes with it by its own code, and not as a standard layer does.
bool is_bare(const Binding& binding) {
  const std::string_view leaf = leaf_of(binding.listed.name);
  const bool is_own_matrix =
      binding.purpose.duty == Duty::matrix && leaf != "weight" && leaf != "in_proj_weight";
  return (binding.purpose.duty == Duty::unknown || is_own_matrix) && binding.operand.is_float() &&
         binding.operand.value.elements() > 0;
}

/// Whether one rises or falls with the other, on each side of 0 apart, as 1 / x and x * x do.
bool follows(const std::vector<float>& values, const std::vector<float>& old) {
  if (!varies(old) || !varies(values)) return varies(old) == varies(values);
  std::array<bool, 2> rises{};
  std::array<bool, 2> falls{};
  for (std::size_t i = 0; i < old.size(); ++i) {
    for (std::size_t k = 0; k < old.size(); ++k) {
      if (old[i] >= old[k] || (old[i] < 0) != (old[k] < 0)) continue;
      const std::size_t side = old[i] < 0 ? 0 : 1;
      rises[side] |= values[i] < values[k];
      falls[side] |= values[i] > values[k];
    }
  }
  return !(rises[0] && falls[0]) && !(rises[1] && falls[1]);
}

bool is_derived(const Tensor& constant, const Tensor& old) {
  if (squeezed(constant.shape()) != squeezed(old.shape())) return false;
  const std::vector<float> values = sample_of(constant);
  return old.elements() > 1 ? follows(values, sample_of(old))
                            : is_function_of(values.front(), sample_of(old).front());
}

/// At the top of a model, what dynamo calls a folded value looks like a parameter's name.
bool is_nameless(const Binding& binding, const Alignment& alignment) {
  return std::ranges::all_of(binding.candidates, [&](const Parameter& each) {
    return parent_of(each.name).empty() &&
           std::ranges::count(alignment.source->left_out, alignment.to_source(each.name)) == 0;
  });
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

PartlyFolded partly_folded(const Filling& filling) {
  const std::vector<Binding>& bindings = filling.graph.bindings;
  // Without scopes, all constants of the graph would count as one module's.
  if (std::ranges::none_of(bindings, &Scope::is_known, &Binding::scope)) return {};
  std::map<std::string_view, std::vector<std::size_t>> modules;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (is_bare(bindings[i])) modules[bindings[i].scope.module].push_back(i);
  }
  std::set<std::string> evident;
  std::set<std::string> possible;
  for (const auto& [module, members] : modules) {
    for (const std::size_t index : members) {
      const Binding& whole = bindings[index];
      const std::optional<Tensor>& fresh = filling.tensors[index];
      if (!fresh || look_equal(whole.as(whole.listed), *fresh)) continue;
      const std::string name = filling.alignment.to_source(whole.listed.name);
      for (const std::size_t other : members) {
        const Tensor& constant = bindings[other].operand.value;
        if (filling.tensors[other]) {
          if (other != index && may_be_merged(bindings[other], whole)) evident.insert(name);
        } else if (is_nameless(bindings[other], filling.alignment)) {
          if (is_derived(constant, whole.operand.value)) evident.insert(name);
          if (constant.elements() > 1) possible.insert(name);
        }
      }
    }
  }
  return {{evident.begin(), evident.end()}, {possible.begin(), possible.end()}};
}

}  // namespace weightcast::graphs
