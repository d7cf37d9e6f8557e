#include "adapters/tied_head.h"

#include <algorithm>

#include "core/json.h"
#include "core/json_text.h"
#include "families/roles.h"
#include "transforms/edit.h"

namespace weightcast::adapters {
namespace {

constexpr const char* head = "lm_head.weight";
constexpr const char* tie = "tie_word_embeddings";

}  // namespace

std::optional<Model> with_its_head(const Model& model) {
  const Json config = json_or_null(model.config.value_or(""));
  const std::string classes = dump_json(field_of(config, "architectures"));
  // Elsewhere, as in T5, the setting changes more than the tie.
  const bool is_causal = classes.find("ForCausalLM") != std::string::npos ||
                         classes.find("LMHeadModel") != std::string::npos;
  if (!is_causal || field_of(config, tie) == false || model.find(head) != nullptr) return {};
  const auto table = std::ranges::find_if(
      model.tensors(), [](const NamedTensor& entry) { return is_token_table(entry.name); });
  if (table == model.tensors().end() || table->name == "token_embd.weight") return {};
  Model result = model;
  result.add(head, table->tensor);
  return result;
}

Model settle_head(const Model& merged, const Context& context) {
  if (merged.tensors().back().tied_to) {
    return filter(merged, [](const std::string& name) { return name != head; });
  }
  Json config = parse_python_json(with_non_finite_disguised(merged.config.value_or("{}")));
  config[tie] = false;
  Model result = merged;
  result.config = with_non_finite_revealed(dump_json(config, 2)) + "\n";
  context.warn("added lm_head.weight, and set tie_word_embeddings to false in the config");
  return result;
}

}  // namespace weightcast::adapters
