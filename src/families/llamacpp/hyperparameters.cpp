#include "families/llamacpp/hyperparameters.h"

#include "core/fail.h"
#include "core/text/text.h"
#include "core/text/value_types.h"
#include "families/side_files.h"

namespace weightcast::llamacpp {
namespace {

using Key = GgufMetadata::Key;

/// The family's keys, each under its whole name.
std::vector<Key> keys_of(const Family& family, std::string_view architecture) {
  std::vector<Key> keys = family.gguf.keys;
  for (Key& key : keys) key.name = fmt::format("{}.{}", architecture, key.name);
  return keys;
}

/// Refuses an unusual value that GGUF has no key for, as llama.cpp would silently use the usual
/// one.
void check_implied(const Facts& facts, const Json& config) {
  for (const std::string& key : facts.family().gguf.implied) {
    const Json usual = facts(field_of(facts.assumed(), key));
    if (field_of(config, key) != usual) {
      fail<UnsupportedError>("the config's {} is {}, but llama.cpp's {} always has {}", key,
                             printable(dump_json(field_of(config, key))), facts.family().title,
                             dump_json(usual));
    }
  }
}

}  // namespace

Json flat_config(Json config) {
  if (const Json inner = field_of(config, "text_config"); inner.contains("num_key_value_heads")) {
    config.insert(inner.begin(), inner.end());
  }
  Json rope = field_of(config, "rope_parameters");
  // Gemma's layers with a sliding window have a base of their own, which GGUF takes for granted.
  if (rope.contains("full_attention")) rope = Json(rope["full_attention"]);
  if (!rope.is_object()) return config;
  config.erase("rope_parameters");
  config["rope_theta"] = field_of(rope, "rope_theta");
  rope.erase("rope_theta");
  if (field_of(rope, "rope_type") != "default") config["rope_scaling"] = rope;
  return config;
}

Json config_from_metadata(const Family& family, const Model& model) {
  Json config;
  const auto take = [&](const std::string& key, const std::string& config_name) {
    const Json number = json_or_null(text_at(model.metadata, key));
    if (number.is_number()) config[config_name] = number;
  };
  for (const Key& key : keys_of(family, text_at(model.metadata, architecture_key))) {
    take(key.name, key.config_name);
  }
  if (config.is_null()) return config;
  take("tokenizer.ggml.bos_token_id", "bos_token_id");
  take("tokenizer.ggml.eos_token_id", "eos_token_id");
  take("tokenizer.ggml.padding_token_id", "pad_token_id");
  return config;
}

void write_hyperparameters(const Facts& facts, const Json& config, bool replace,
                           Metadata& metadata) {
  check_implied(facts, config);
  for (const Key& key : keys_of(facts.family(), text_at(metadata, architecture_key))) {
    const Json& given = field_of(config, key.config_name);
    const Json& number = given.is_null() ? key.usual : given;
    const bool is_kept = !replace && metadata.contains(key.name);
    if (number.is_null() && !is_kept) continue;
    const std::string text = is_kept ? text_at(metadata, key.name) : dump_json(number);
    std::optional<Value> value = parse_value(key.type, text);
    if (!value) {
      fail<FormatError>("{} is {}, which is no {}", key.config_name, quote(text), key.type);
    }
    metadata[key.name] = *std::move(value);
  }
}

void erase_description(Metadata& metadata) {
  const std::string own = text_at(metadata, architecture_key) + ".";
  std::erase_if(metadata, [&](const auto& entry) {
    const std::string& key = entry.first;
    return key.starts_with(own) || key.starts_with("tokenizer.") || key == architecture_key ||
           key == "general.file_type" || key == "general.quantization_version";
  });
}

std::vector<std::string> faulty_keys(const Family& family, const Metadata& metadata) {
  std::vector<std::string> faults;
  for (const Key& key : keys_of(family, text_at(metadata, architecture_key))) {
    const auto found = metadata.find(key.name);
    if (found == metadata.end()) {
      if (key.is_required) faults.push_back(fmt::format("the key {} is missing", quote(key.name)));
    } else if (type_name(found->second) != key.type && !type_name(found->second).ends_with("[]")) {
      faults.push_back(fmt::format("the key {} is {}, not {}", quote(key.name),
                                   type_name(found->second), key.type));
    }
  }
  return faults;
}

}  // namespace weightcast::llamacpp
