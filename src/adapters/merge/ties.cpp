#include "adapters/merge/ties.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "adapters/adapter.h"
#include "adapters/factors.h"
#include "adapters/merge/base_config.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/roles.h"
#include "transforms/amended.h"
#include "transforms/edit.h"
#include "weightcast/values.h"

namespace weightcast::adapters {
namespace {

constexpr const char* tie_field = "tie_word_embeddings";

struct Head {
  /// An expression for the model's class, which is "" without a config.
  std::string_view classes;
  /// A tensor that the model must have.
  std::string_view sign;
  /// The head's weight; empty if the model has a head whose name weightcast does not know.
  std::string_view weight;
  /// The head's bias, which is tied to `sign`.
  std::string_view bias{};
};

constexpr std::string_view generates = "ForCausalLM|LMHeadModel|ForConditionalGeneration|MTModel";

/// The names that transformers and llama.cpp give a tied head. The first match wins.
constexpr auto heads = std::to_array<Head>({
    {"", "output_norm.weight", "output.weight"},
    {"", "dec.output_norm.weight", ""},
    {"", "cls.predictions.bias", "cls.predictions.decoder.weight", "cls.predictions.decoder.bias"},
    {"", "predictions.bias", "predictions.decoder.weight", "predictions.decoder.bias"},
    {"Roberta|Camembert|Data2Vec|Longformer|MPNet", "lm_head.bias", "lm_head.decoder.weight",
     "lm_head.decoder.bias"},
    {"", "lm_head.dense.weight", ""},
    {"", "vocab_projector.bias", "vocab_projector.weight"},
    {"", "generator_lm_head.bias", "generator_lm_head.weight"},
    {"ModernBert", "decoder.bias", "decoder.weight"},
    {"(Whisper|Moonshine)For(Cond|Causal)", "", "proj_out.weight"},
    {"(BioGpt|TrOCR)ForCausal", "", "output_projection.weight"},
    {R"re("(Canary|CohereAsr|Csm|FSMT|Git|GPTNeoXJapanese|Idefics|ProphetNet|Rwkv|T5Gemma2?))re"
     R"re(For(Cond|Causal)|WithLMHead|XLNetLMHead)re",
     "", ""},
    {generates, "language_model.model.embed_tokens.weight", "language_model.lm_head.weight"},
    {generates, "", "lm_head.weight"},
    {"ForMaskedLM|ForPreTraining|DoubleHeads|To(Text|Speech)|EncoderDecoder", "", ""},
    {"^$", "model.norm.weight", "lm_head.weight"},
    {"^$", "transformer.ln_f.weight", "lm_head.weight"},
    {"^$", "decoder.final_layer_norm.weight", ""},
    {"^$", "final_logits_bias", ""},
});

bool is_table_of_tokens(const std::string& name) {
  static const Pattern others(R"((^|\.)(embed_in|word_embedding|(backbone|rwkv)\.embeddings)$)");
  const std::string_view layer = std::string_view(name).substr(0, name.rfind('.'));
  return name.ends_with(".weight") &&
         (role_of_layer(layer) == Role::token_embedding || others.found_in(layer));
}

const Head* head_of(const Model& model, const Json& config) {
  const Json& listed = field_of(config, "architectures");
  const std::string classes = listed.is_null() ? "" : dump_json(listed);
  if (classes.empty() && model.find("score.weight") != nullptr) return nullptr;
  const auto* found = std::ranges::find_if(heads, [&](const Head& head) {
    return (head.sign.empty() || model.find(std::string(head.sign)) != nullptr) &&
           Pattern(head.classes).found_in(classes);
  });
  return found == heads.end() ? nullptr : found;
}

}  // namespace

Ties::Ties(const Model& stored) : model_(stored) {
  // A graph lists every layer that it runs, and no pipeline runs a head.
  if (!stored.origin.graphs.empty() || !stored.components.empty()) return;
  std::vector<std::string> tables;
  for (const NamedTensor& entry : stored.tensors()) {
    if (is_table_of_tokens(entry.name)) tables.push_back(entry.name);
  }
  if (tables.empty()) return;
  const auto shared = std::ranges::find_if(
      tables, [](const std::string& name) { return ("." + name).ends_with(".shared.weight"); });
  const std::string table = shared == tables.end() ? tables.front() : *shared;
  if (shared != tables.end() && stored.config) add_halves(table);

  const Json config = json_or_null(stored.config.value_or(""));
  const Head* head = head_of(stored, config);
  const Json& settings = config.contains(tie_field) ? config : field_of(config, "text_config");
  if (head == nullptr || field_of(settings, tie_field) == false) return;
  const std::string name(head->weight);
  // Of several tables, only the one called "shared" is sure to be the head's. One that lies deeper
  // than usual belongs to an inner model, whose head has a longer name.
  static const Pattern usual(
      R"(^((model|transformer|backbone)\.((decoder|language_model|text_model)\.)?)?\w+\.weight$)");
  const bool is_clear = (shared != tables.end() || tables.size() == 1) &&
                        (name != "lm_head.weight" || usual.found_in(table));
  if (name.empty() || (!is_clear && stored.find(name) == nullptr)) {
    doubtful_ = tables;
    return;
  }
  head_ = name;
  tie(table, head_);
  if (!head->bias.empty()) tie(std::string(head->sign), std::string(head->bias));
}

/// The encoder and the decoder each have a layer for the shared table.
void Ties::add_halves(const std::string& table) {
  const std::string prefix = table.substr(0, table.rfind("shared.weight"));
  for (const char* half : {"encoder.", "decoder."}) {
    const auto is_in_it = [start = prefix + half](const NamedTensor& entry) {
      return entry.name.starts_with(start);
    };
    if (std::ranges::any_of(model_.tensors(), is_in_it)) {
      tie(table, prefix + half + "embed_tokens.weight");
    }
  }
}

void Ties::tie(const std::string& source, const std::string& name) {
  if (model_.find(name) == nullptr) {
    model_.add(name, model_.at(source));
    added_.push_back(name);
  }
  if (groups_.empty() || groups_.back().front() != source) groups_.push_back({source});
  groups_.back().push_back(name);
}

std::vector<std::string> Ties::group_of(const std::string& name) const {
  const Tensor& tensor = model_.at(name);
  for (std::vector<std::string> group : groups_) {
    if (std::ranges::count(group, name) == 0) continue;
    // A file may hold equal copies, or a head of its own in spite of its config.
    std::erase_if(group, [&](const auto& other) { return !look_alike(tensor, model_.at(other)); });
    return group;
  }
  if (!is_per_token(name)) return {name};
  std::vector<std::string> group;
  for (const NamedTensor& entry : model_.tensors()) {
    if (&entry.tensor.source() == &tensor.source()) group.push_back(entry.name);
  }
  return group;
}

bool Ties::is_known(const std::string& name) const {
  return std::ranges::any_of(
      groups_, [&](const auto& group) { return std::ranges::count(group, name) > 0; });
}

bool Ties::is_per_token(const std::string& name) const {
  return is_token_table(name) || is_table_of_tokens(name) || is_known(name) ||
         name == "embed_out.weight" || (!head_.empty() && module_of(name) == module_of(head_));
}

Model Ties::settled(Model merged, const Changes& changes, const Context& context) const {
  const auto are_one = [&](const std::string& a, const std::string& b) {
    return changes.contains(a) == changes.contains(b) &&
           (!changes.contains(a) || &changes.at(a).source() == &changes.at(b).source());
  };
  const auto refuse = [](const std::string& name) {
    fail<UnsupportedError>(
        "{} is tied to another layer, which would change with it, and weightcast cannot untie "
        "them in this architecture",
        tensor_label(name));
  };
  for (const std::string& table : doubtful_) {
    if (changes.contains(table)) refuse(table);
  }
  std::vector<std::string> untied;
  for (const NamedTensor& entry : model_.tensors()) {
    if (!entry.tied_to || is_known(entry.name) || are_one(entry.name, *entry.tied_to)) continue;
    const bool may_be_tied_again = model_.config && model_.origin.graphs.empty();
    if (may_be_tied_again) refuse(entry.name);
    untied.push_back(entry.name);
  }
  bool do_ties_hold = true;
  for (const std::vector<std::string>& group : groups_) {
    for (const std::string& name : std::span(group).subspan(1)) {
      if (are_one(name, group.front()) || !look_alike(model_.at(name), model_.at(group.front()))) {
        continue;
      }
      do_ties_hold = false;
      untied.push_back(name);
    }
  }
  if (!untied.empty()) {
    context.warn(fmt::format("untied {}, so {}", quote_some(untied),
                             model_.config && !do_ties_hold
                                 ? "the config now has tie_word_embeddings false"
                                 : "what loads the result must not tie it again"));
  }
  if (!do_ties_hold) return untied_in_config(std::move(merged));
  return filter(merged, [&](const std::string& name) { return !std::ranges::count(added_, name); });
}

Model Ties::untied_in_config(Model merged) const {
  const Json before = json_or_null(model_.config.value_or(""));
  const bool is_t5 = before.contains("relative_attention_num_buckets") && before.contains("d_kv");
  // T5 and its relatives scale the input of a head that their config ties.
  const bool may_scale =
      is_t5 && !head_.empty() && field_of(before, "scale_decoder_outputs") != false;
  if (may_scale && field_of(before, "model_type") != "t5") {
    fail<UnsupportedError>("the adapter unties {}, which this architecture cannot do",
                           quote(head_));
  }
  edit_config(merged.config, [&](Json& config) {
    config[tie_field] = false;
    if (field_of(config, "text_config").is_object()) config["text_config"][tie_field] = false;
    if (config.contains("scale_decoder_outputs")) config["scale_decoder_outputs"] = false;
  });
  if (!may_scale) return merged;
  const Tensor& head = merged.at(head_);
  const double factor = 1 / std::sqrt(static_cast<double>(columns_of(head.shape())));
  const Tensor values = times(decoded(head), factor);
  // The change is measured against the original head under the same scaling.
  const Tensor original = recode(times(decoded(model_.at(head_)), factor), head.dtype());
  return with_tensor(merged, head_, amended(original, values));
}

}  // namespace weightcast::adapters
