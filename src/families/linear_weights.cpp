#include "families/linear_weights.h"

#include <algorithm>

#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/layer.h"

namespace weightcast {
namespace {

constexpr const char* linear_record_key = "weightcast.is_linear";

bool has_two_axes(const NamedTensor& entry) { return entry.tensor.shape().size() == 2; }

const Tensor* token_table_in(const Model& model, const Roles& roles) {
  const auto found = std::ranges::find_if(model.tensors(), [&](const NamedTensor& entry) {
    return has_two_axes(entry) && roles.of(entry) == Role::token_embedding;
  });
  return found == model.tensors().end() ? nullptr : &found->tensor;
}

}  // namespace

LinearWeights::LinearWeights(const Model& model, bool is_in_paddle_layout)
    : model_(model),
      roles_(model),
      is_in_paddle_layout_(is_in_paddle_layout),
      has_conv1d_(!is_in_paddle_layout && has_conv1d_layers(model)),
      token_table_(token_table_in(model, roles_)) {}

LinearVerdict LinearWeights::of(const NamedTensor& matrix) const {
  // Layers of diffusers, transformers and PaddleNLP that have no role of their own.
  static const Pattern linear_layer(
      R"((^|\.)(to_\w+|w[13]|([qkv]|out)_lin)\.weight$|\.lora_[AB]$)");
  static const Pattern table(
      R"((^|\.)(quantize\.embedding|class_embedding|label_emb|embedding_table|time_proj)"
      R"(|(segment|task_type)_embeddings?)\.weight$)");
  // Weight normalisation renames a layer's weight, and static programs have names of their own.
  static const Pattern other_weight(R"((^|\.)(weight_(v|orig)|w_\d+)$|_w(eights)?$)");
  const std::string& name = matrix.name;
  // GPT-2's Conv1D weights are [in, out] already.
  if (has_conv1d_ && is_conv1d_name(name)) return {false};
  if (linear_layer.found_in(name)) return {true};
  // A Linear layer calls its matrix "weight"; "in_proj_weight" and the like belong to other layers.
  if (!name.ends_with(".weight") && name != "weight") {
    return {false, other_weight.found_in(name) || model_.origin.format == "pdiparams"};
  }
  const Tensor* bias = model_.find(name.substr(0, name.rfind("weight")) + "bias");
  if (bias != nullptr) return {bias->shape().size() == 1};
  if (table.found_in(name)) return {false};
  const Role role = roles_.of(matrix);
  if (role == Role::head && lies_as_the_token_table(matrix)) return {false};
  // Outside an attention layer, names as short as these are given to tables too.
  static const Pattern short_name(R"((^|\.)([qkvo]|query|key|value)\.weight$)");
  const bool is_vague = short_name.found_in(name) && !is_of_an_attention_layer(name);
  return {is_linear(role),
          is_vague || role == Role::unknown_matrix || role == Role::other_embedding};
}

/// PaddleNLP keeps a tied head as the table itself.
bool LinearWeights::lies_as_the_token_table(const NamedTensor& head) const {
  const Shape& shape = head.tensor.shape();
  return is_in_paddle_layout_ && token_table_ != nullptr && token_table_->shape() == shape &&
         (shape[0] != shape[1] || &token_table_->source() == &head.tensor.source());
}

bool LinearWeights::is_of_an_attention_layer(std::string_view name) const {
  const std::string_view layer = name.substr(0, name.rfind('.'));
  const std::string parent(layer.substr(0, layer.rfind('.') + 1));
  const auto has = [&](const char* leaf) { return model_.find(parent + leaf) != nullptr; };
  return lowercase(name).find("att") != std::string::npos ||
         (has("q.weight") && has("k.weight") && has("v.weight")) ||
         (has("query.weight") && has("key.weight") && has("value.weight"));
}

std::optional<bool> shapes_show_paddle_layout(const Model& model, bool is_suspected) {
  const Tensor* table = is_suspected ? token_table_in(model, Roles(model)) : nullptr;
  std::optional<bool> verdict;
  for (const NamedTensor& entry : model.tensors()) {
    const std::string& name = entry.name;
    const Shape& shape = entry.tensor.shape();
    if (!has_two_axes(entry) || shape[0] == shape[1] || !name.ends_with(".weight") ||
        is_conv1d_name(name) || encodings::holds_codes(entry.tensor)) {
      continue;
    }
    const std::string layer = name.substr(0, name.rfind('.'));
    const Role role = role_of_layer(layer);
    if (!is_linear(role) || role == Role::unknown_matrix) continue;
    // A layer has one output per bias, and a block's last layer is as wide as the token table.
    const Tensor* bias = model.find(layer + ".bias");
    const bool ends_block = role == Role::down && table != nullptr;
    const std::uint64_t outputs = bias != nullptr ? bias->elements()
                                  : ends_block    ? table->shape()[1]
                                                  : 0;
    if (outputs == 0) continue;
    if (outputs == shape[0]) return false;
    if (outputs == shape[1]) verdict = true;
  }
  return verdict;
}

void record_linear_weights(Model& model, bool is_in_paddle_layout) {
  if (std::ranges::none_of(model.tensors(),
                           [](const NamedTensor& entry) { return entry.is_linear.has_value(); })) {
    return;
  }
  const LinearWeights weights(model, is_in_paddle_layout);
  Json record;
  for (const NamedTensor& entry : model.tensors()) {
    if (!entry.is_linear || !has_two_axes(entry)) continue;
    const LinearVerdict verdict = weights.of(entry);
    if (verdict.is_guess || verdict.is_linear != *entry.is_linear) {
      record[entry.name] = *entry.is_linear;
    }
  }
  if (!record.is_null()) model.metadata[linear_record_key] = dump_json(record);
}

Model with_recorded_linear_weights(Model model) {
  const auto stored = model.metadata.extract(linear_record_key);
  if (!stored) return model;
  const Json record = json_or_null(to_text(stored.mapped()));
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    const Json& is_linear = field_of(record, entry.name);
    if (is_linear.is_boolean()) entry.is_linear = is_linear.get<bool>();
    result.add(std::move(entry));
  }
  return result;
}

}  // namespace weightcast
