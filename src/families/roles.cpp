#include "families/roles.h"

#include <algorithm>
#include <vector>

#include "core/fail.h"
#include "core/text/pattern.h"

namespace weightcast {
namespace {

struct Row {
  Role role;
  Pattern pattern;

  /// `layer` must match the last whole components of the name of the weight's layer.
  Row(Role given, std::string_view layer)
      : role(given), pattern(fmt::format(R"((?i)(^|[./])({})$)", layer)) {}
};

/// The first match wins. The names are those of diffusers, transformers, llama.cpp and the
/// original code of the large diffusion models.
const std::vector<Row>& layers() {
  using enum Role;
  static const std::vector<Row> rows{
      {norm, R"(\w*norm(_?\d+|_[qk]|_added_[qk]|_out|_final)?|ln(_\w+|\d*)|[bg]n\d*)"},
      {position_table,
       R"(\w*(pos|position|positional|token_type)_?(emb|embd|embed|embeddings?|encoding)|embed_positions)"
       R"(|wpe|token_types|relative_attention_bias|attn_rel_b|(height|width)_emb)"},
      {recurrence,
       R"(ssm_conv1d\w*|shortconv\.conv|time_mix_(first|[wva][012]|g[12]|decay_w[12]|lerp\w*))"},
      {router, R"(ffn_gate_inp|(mlp|moe|block_sparse_moe|ff_i)\.gate|router)"},
      {token_embedding, R"(shared|wte|embed_tokens|(token|tok|word)_(embd|embeddings?))"},
      {head, R"(lm_head|^output)"},
      {fused_qkv, R"(\w*qkv(_proj)?|query_key_value|c_attn)"},
      {value, R"(v|to_v|\w*v_proj|attn_v|value|w[12]?v)"},
      {attention_output,
       R"(o|o_proj|out_proj|to_out(\.0)?|to_add_out|attn_o(utput)?|\w*attn[._](c_)?proj)"
       R"(|attention\.(out|wo|output\.dense))"},
      {down,
       R"(ffn_down(_exps|_shexp)?|down_proj|wo|w2|fc2|\w*(ff\w*|mlp)\.(net\.2|2|layer2|c_proj)|output\.dense)"},
      {linear,
       R"([qk]|to_[qk]|query|key|wi(_\d)?|dense|fc\d*|classifier|linear\w*|\w*proj(ection|_in|_out)?)"
       R"(|\w*lora[._]\w+|ffn_(up|gate)|attn_[qk])"},
      {other_embedding, R"(\w*emb(ed|edding|eddings|edding_table)?)"},
  };
  return rows;
}

const Tensor* bias_of(const Model& model, std::string_view name) {
  if (!name.ends_with("weight")) return nullptr;
  const Tensor* bias = model.find(std::string(name.substr(0, name.rfind("weight"))) + "bias");
  return bias != nullptr && bias->shape().size() == 1 ? bias : nullptr;
}

}  // namespace

Roles::Roles(const Model& model)
    : model_(model), names_its_weights_(std::ranges::any_of(model.tensors(), [](const auto& entry) {
        return entry.name.ends_with(".weight");
      })) {}

bool is_tiny_table(const Model& model, const NamedTensor& entry) {
  constexpr std::uint64_t most_rows = 64;
  static const Pattern table(R"((?i)(emb|token|table|mask)[^.]*(\.\d+)?\.weight$)");
  const Shape& shape = entry.tensor.shape();
  return shape.size() == 2 && shape[0] <= most_rows && table.found_in(entry.name) &&
         !is_token_table(entry.name) && bias_of(model, entry.name) == nullptr;
}

bool is_input_major(const Model& model, const NamedTensor& entry) {
  const Shape& shape = entry.tensor.shape();
  const Tensor* bias = shape.size() == 2 ? bias_of(model, entry.name) : nullptr;
  return bias != nullptr && bias->elements() == shape[1] && shape[0] != shape[1];
}

bool has_conv1d_layers(const Model& model) {
  return std::ranges::any_of(model.tensors(), [&](const NamedTensor& entry) {
    return !entry.is_linear && is_conv1d_name(entry.name) && is_input_major(model, entry);
  });
}

bool is_conv1d_name(std::string_view weight) {
  static const Pattern names(R"((^|\.)(c_attn|q_attn|c_fc|c_proj)\.weight$)");
  return names.found_in(weight);
}

bool is_token_table(std::string_view weight) {
  const Role role = role_of_layer(weight.substr(0, weight.rfind('.')));
  return role == Role::token_embedding || role == Role::head;
}

Role role_of_layer(std::string_view layer) {
  const auto row =
      std::ranges::find_if(layers(), [&](const Row& each) { return each.pattern.found_in(layer); });
  return row == layers().end() ? Role::unknown_matrix : row->role;
}

Role Roles::of(const NamedTensor& entry) const {
  const std::string_view name = entry.name;
  const std::size_t rank = entry.tensor.shape().size();
  if (rank < 2) return Role::vector;
  if (name.ends_with("bias")) return Role::bias;
  if (names_its_weights_ && !name.ends_with(".weight") && name != "weight") return Role::parameter;

  const std::string_view layer = name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : name;
  const Role named = role_of_layer(layer);
  // llama.cpp stacks the matrices of all experts.
  if (rank > 2 && named != Role::norm && !layer.ends_with("_exps")) return Role::convolution;
  // Only a Linear layer has both a matrix and a vector of biases.
  const bool is_doubtful = named == Role::unknown_matrix || !is_linear(named);
  return is_doubtful && named != Role::recurrence && bias_of(model_, name) != nullptr ? Role::linear
                                                                                      : named;
}

}  // namespace weightcast
