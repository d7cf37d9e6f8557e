#include "families/extras.h"

#include <algorithm>
#include <array>

namespace weightcast {
namespace {

/// A tensor is no weight if a word of its name is one of these.
// clang-format off
constexpr auto words_of_extras = std::to_array<std::string_view>({
    "model_ema", "model_sampling", "comfy_attention", "scaled_fp8",
    "sigmas", "lvlb_weights",
    "position_ids", "_extra_state", "num_batches_tracked",
    "spiece_model", "tekken_model", "tokenizer_json"});
// clang-format on

bool names_an_extra(std::string_view word) {
  const bool is_marker = word.starts_with("__") && word.ends_with("__");
  // Latent diffusion saves a dozen tables that it derives from its schedule.
  const bool is_derived = word.find("alphas_cumprod") != word.npos;
  return is_marker || is_derived || std::ranges::count(words_of_extras, word) > 0;
}

}  // namespace

bool is_sampling_marker(std::string_view name) {
  return name == "v_pred" || name == "ztsnr" || name.starts_with("edm_");
}

bool is_weight(const NamedTensor& entry) {
  const std::string_view name = entry.name;
  if (entry.tensor.elements() == 0 || is_sampling_marker(name)) return false;
  // Inside a module, these could be the names of weights.
  const bool is_schedule = name == "betas" || name == "logvar" || name.starts_with("posterior_");
  if (is_schedule && name.find('.') == name.npos) return false;
  for (std::size_t start = 0; start < name.size();) {
    const std::size_t end = std::min(name.find_first_of("./", start), name.size());
    if (names_an_extra(name.substr(start, end - start))) return false;
    start = end + 1;
  }
  return true;
}

}  // namespace weightcast
