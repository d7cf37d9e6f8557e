#include "graphs/refill/settings.h"

#include <array>
#include <cmath>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"

namespace weightcast::graphs {
namespace {

constexpr auto built_in_settings = std::to_array<std::string_view>({
    "act_fn",
    "activation_function",
    "attention_head_dim",
    "feed_forward_proj",
    "flip_sin_to_cos",
    "freq_shift",
    "hidden_act",
    "norm_num_groups",
    "num_attention_heads",
    "relative_attention_max_distance",
    "rope_theta",
    "scaling_factor",
});

/// transformers 5 has moved some settings into "rope_parameters".
const Json& setting_in(const Json& config, std::string_view key) {
  const Json& own = field_of(config, key);
  return own.is_null() ? field_of(field_of(config, "rope_parameters"), key) : own;
}

bool settings_disagree(const Json& a, const Json& b) {
  constexpr double f32_error = 1e-6;
  if (a.is_number() && b.is_number()) {
    return std::abs(a.get<double>() - b.get<double>()) > f32_error * std::abs(a.get<double>());
  }
  return a.type() == b.type() && a != b;
}

}  // namespace

void require_same_settings(const Graph& graph, const Source& source) {
  const Json own = json_or_null(graph.info.config.value_or(""));
  const Json theirs = json_or_null(source.model.config.value_or(""));
  for (const std::string_view key : built_in_settings) {
    const Json& exported = setting_in(own, key);
    const Json& wanted = setting_in(theirs, key);
    if (!settings_disagree(exported, wanted)) continue;
    fail<UnsupportedError>(
        "its config has {} {} and the checkpoint's has {}, which new weights cannot change; export "
        "the checkpoint instead",
        key, printable(dump_json(exported)), printable(dump_json(wanted)));
  }
}

}  // namespace weightcast::graphs
