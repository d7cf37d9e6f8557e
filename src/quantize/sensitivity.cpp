// The numbers are rounded from GPT-2, flan-t5-base's encoder and ViT, in which each kind of layer
// was quantized by itself. Depth showed no pattern that the three share.

#include "quantize/sensitivity.h"

#include <algorithm>
#include <array>

#include "core/text/pattern.h"
#include "quantize/type_choice.h"

namespace weightcast {
namespace {

using Row = std::pair<Role, double>;

// A layer's sensitivity does not grow with its size, so small layers are cheaper to protect.
constexpr auto of_layers = std::to_array<Row>(
    {{Role::value, 1.2}, {Role::fused_qkv, 1.7}, {Role::attention_output, 0.9}, {Role::down, 1.5}});
constexpr double of_query_or_key = 0.25;
constexpr double of_other_layers = 1.3;

// Embeddings and heads grow with the vocabulary, so their sensitivity is per weight, as a multiple
// of the layers' mean. A factor of 4 is worth one bit, and an untied head gets the two extra bits
// that llama-quantize gives it.
constexpr double per_embedding_weight = 0.33;
constexpr double per_head_weight = 16;
// A tied head is more sensitive because of a few huge inputs, which an importance matrix takes care
// of.
constexpr double per_tied_head_weight = 64;

double of_layer(const NamedTensor& entry, Role role) {
  static const Pattern query_or_key(
      R"((?i)(^|\.)((to_|cross_attn_|attn_|w[12]?)?[qk]|(add_)?[qk]_(proj|lin)|query|key)\.weight$)");
  const auto* row = std::ranges::find(of_layers, role, &Row::first);
  if (row != of_layers.end()) return row->second;
  return query_or_key.found_in(entry.name) ? of_query_or_key : of_other_layers;
}

bool is_only_an_encoder(const Model& model) {
  static const Pattern encoder(R"((^|\.)(enc|encoder|resblocks)\.)");
  static const Pattern decoder(R"((^|\.)(dec|decoder)\.)");
  const auto has = [&](const Pattern& pattern) {
    return std::ranges::any_of(
        model.tensors(), [&](const NamedTensor& entry) { return pattern.found_in(entry.name); });
  };
  return has(encoder) && !has(decoder);
}

}  // namespace

Sensitivity::Sensitivity(const Model& model, const Recognition& traits)
    : traits_(traits),
      roles_(model),
      embedding_is_head_(!has_own_head(model) && traits.parts().size() < 2 &&
                         !is_only_an_encoder(model)) {
  double sum = 0;
  double weights = 0;
  for (const NamedTensor& entry : model.tensors()) {
    const Role role = role_of(entry);
    if (role <= Role::head) continue;
    sum += of_layer(entry, role);
    weights += static_cast<double>(entry.tensor.elements());
  }
  mean_per_weight_ = weights > 0 ? sum / weights : 1;
}

Role Sensitivity::role_of(const NamedTensor& entry) const {
  const Role of_family = traits_.of(entry).role;
  const Role general = roles_.of(entry);
  return of_family == Role::linear && general > Role::head ? general : of_family;
}

double Sensitivity::of(const NamedTensor& entry, bool is_guided) const {
  const Role role = role_of(entry);
  const double at_the_mean = mean_per_weight_ * static_cast<double>(entry.tensor.elements());
  if (role == Role::head) return per_head_weight * at_the_mean;
  if (role == Role::token_embedding) {
    if (!embedding_is_head_) return per_embedding_weight * at_the_mean;
    return (is_guided ? per_head_weight : per_tied_head_weight) * at_the_mean;
  }
  return of_layer(entry, role);
}

}  // namespace weightcast
