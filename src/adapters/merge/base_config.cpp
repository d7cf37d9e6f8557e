#include "adapters/merge/base_config.h"

#include <algorithm>
#include <map>

#include "adapters/factors.h"
#include "core/fail.h"
#include "core/text/json_text.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/layouts/rewriter.h"
#include "families/side_files.h"
#include "transforms/constant.h"
#include "transforms/rows.h"

namespace weightcast::adapters {
namespace {

/// Empty unless the model is a pipeline.
std::string component_holding(const Model& model, const std::string& tensor) {
  return model.components.empty() ? "" : tensor.substr(0, tensor.find('/'));
}

std::optional<std::string>& config_for(Model& model, const std::string& tensor) {
  const auto found =
      std::ranges::find(model.components, component_holding(model, tensor), &Component::name);
  return found == model.components.end() ? model.config : found->config;
}

/// Returns whether the config has the size anywhere.
bool replace_vocabulary_size(Json& config, std::uint64_t before, std::uint64_t after) {
  bool has_it = false;
  for (const auto& [key, value] : config.items()) {
    if (value.is_object()) {
      has_it |= replace_vocabulary_size(value, before, after);
    } else if ((key == "vocab_size" || key == "decoder_vocab_size") &&
               (value == before || value == after)) {
      value = after;
      has_it = true;
    }
  }
  return has_it;
}

void resize_vocabulary(Model& merged, const Ties& ties, const std::string& table) {
  const std::uint64_t before = rows_of(ties.model().at(table));
  const std::uint64_t after = rows_of(merged.at(table));
  for (const NamedTensor& entry : merged.tensors()) {
    const Shape& shape = entry.tensor.shape();
    if (!shape.empty() && shape.front() == before && ties.is_per_token(entry.name) &&
        component_holding(merged, entry.name) == component_holding(merged, table)) {
      fail<UsageError>(
          "the adapter has {} in {}, but none of the new ones in {}; have PEFT save it with "
          "save_embedding_layers=True",
          counted(after, "token"), quote(table), quote(entry.name));
    }
  }
  // BART's is a buffer, which PEFT does not save and transformers fills with zeros.
  const std::string buffer = "final_logits_bias";
  if (const Tensor* bias = merged.find(buffer); bias != nullptr && bias->elements() == before) {
    Tensor values = slice_rows(bias->reshaped({before}), {0, std::min(before, after)});
    if (after > before) values = join_rows({values, zeros(values.dtype(), {after - before})});
    merged = with_tensor(merged, buffer, values.reshaped({1, after}));
  }
  edit_config(config_for(merged, table), [&](Json& config) {
    if (replace_vocabulary_size(config, before, after)) return;
    const bool is_nested = field_of(config, "text_config").is_object();
    (is_nested ? config["text_config"] : config)["vocab_size"] = after;
  });
}

void widen_inputs(Model& merged, const std::string& layer) {
  edit_config(config_for(merged, layer), [&](Json& config) {
    if (!config.contains("in_channels")) return;
    if (field_of(config, "out_channels").is_null()) config["out_channels"] = config["in_channels"];
    config["in_channels"] = merged.at(layer).shape().back();
  });
}

}  // namespace

void edit_config(std::optional<std::string>& config, const std::function<void(Json&)>& edit) {
  if (!config) return;
  Json fields = parse_python_json(with_non_finite_disguised(*config));
  if (!fields.is_object()) return;
  edit(fields);
  config = with_non_finite_revealed(dump_json(fields, 2)) + "\n";
}

Model with_tensor(const Model& model, const std::string& name, const Tensor& tensor) {
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    if (entry.name == name) entry.tensor = tensor;
    result.add(std::move(entry));
  }
  return result;
}

Model with_new_sizes(Model merged, const Ties& ties, const Context& context) {
  for (const NamedTensor& entry : ties.model().tensors()) {
    const Shape& before = entry.tensor.shape();
    const Shape after = merged.at(entry.name).shape();
    if (before == after) continue;
    if (before.front() == after.front()) {
      widen_inputs(merged, entry.name);
    } else {
      resize_vocabulary(merged, ties, entry.name);
    }
    if (config_for(merged, entry.name)) continue;
    context.warn(fmt::format("{} grew from {} to {}, so what loads the result needs that size",
                             tensor_label(entry.name), shape_text(before), shape_text(after)));
  }
  return merged;
}

void take_tokenizers(Model& merged, std::span<const TokenChange> changes) {
  std::map<std::filesystem::path, Tensor> taken;
  for (const auto& [adapter, tensor] : changes) {
    const std::filesystem::path folder = tokenizer_of(component_holding(merged, tensor));
    for (const SideFile& file : adapter->side_files) {
      if (!is_tokenizer_file(file.path)) continue;
      const Tensor& first = taken.try_emplace(folder / file.path, file.bytes).first->second;
      if (&first.source() != &file.bytes.source() && text_in(first) != text_in(file.bytes)) {
        fail<UsageError>("two adapters change the tokens, and their {} differ",
                         path_label(file.path));
      }
    }
  }
  // Left beside the new tokenizer_config.json, these files of the base would overrule it.
  static const Pattern overrules(R"(^(special_tokens_map\.json|added_tokens\.json|.*\.jinja)$)");
  std::erase_if(merged.side_files, [&](const SideFile& file) {
    return taken.contains(file.path) ||
           (taken.contains(file.path.parent_path() / "tokenizer_config.json") &&
            overrules.found_in(path_text(file.path.filename())));
  });
  for (const auto& [path, bytes] : taken) merged.side_files.push_back({path, bytes});
}

}  // namespace weightcast::adapters
