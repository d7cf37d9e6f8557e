#include "adapters/adapter.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::adapters {

std::string_view title_of(Owner owner) {
  static constexpr std::array titles{"model", "denoiser", "text encoder", "second text encoder",
                                     "T5 encoder"};
  return titles[static_cast<std::size_t>(owner)];
}

Patch turned(Patch patch) {
  patch.change = turned(patch.change);
  if (patch.magnitude) patch.magnitude->is_per_input = !patch.magnitude->is_per_input;
  return patch;
}

double strength_of(const Lora& lora, const Patch& patch, Owner owner) {
  const double strength =
      is_text(owner) ? lora.text_strength.value_or(lora.strength) : lora.strength;
  const double alpha = patch.scale * std::max(static_cast<double>(rank_of(patch.change)), 1.0);
  if (!(std::abs(strength) * std::max(std::abs(alpha), 1.0) <= FLT_MAX)) {
    fail<UsageError>("its strength, {}, is not a finite number in F32", strength);
  }
  return strength;
}

std::string algorithm_of(const Patch& patch) {
  static constexpr std::array names{"LoRA", "LoHa", "LoKr", "difference", "replacement"};
  const std::string name = names[patch.change.index()];
  return !patch.magnitude ? name : name == "LoRA" ? "DoRA" : name + " with DoRA";
}

/// Flux's norms end in ".scale", a bare parameter has no ending, and PEFT's factors for
/// nn.MultiheadAttention change its fused "in_proj_weight".
std::vector<std::string_view> endings_of(const Patch& patch) {
  if (patch.is_bias) return {".bias"};
  return {".weight", "", ".scale", ".in_proj_weight"};
}

std::string module_of(const std::string& tensor) {
  for (const std::string_view ending :
       {".weight", ".bias", "proj_weight", "proj_bias", "norm.scale"}) {
    if (tensor.ends_with(ending)) return tensor.substr(0, tensor.find_last_of("._"));
  }
  return tensor;
}

std::string flattened(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

std::string reasons_text(const std::vector<Skipped>& skipped) {
  constexpr std::size_t most_reasons = 5;
  std::map<std::string_view, std::vector<std::string>> by_reason;
  for (const auto& [module, reason] : skipped) by_reason[reason].push_back(module);
  std::string text;
  std::size_t shown = 0;
  for (const auto& [reason, modules] : by_reason) {
    if (++shown > most_reasons) return text + "\n  ...";
    text += fmt::format("\n  {}: {}", reason, quote_some(modules));
  }
  return text;
}

}  // namespace weightcast::adapters
