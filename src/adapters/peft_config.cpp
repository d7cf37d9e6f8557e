#include "adapters/peft_config.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/side_files.h"

namespace weightcast::adapters {
namespace {

// Each pattern is tried on every module, and each component takes a pass over the whole text.
constexpr std::size_t most_patterns = 20'000;
constexpr std::size_t most_components = 16;

double number_in(const Json& value, std::string_view field) {
  if (!value.is_number()) {
    fail<FormatError>("{} must be a number, not {}", field, quote(dump_json(value)));
  }
  return value.get<double>();
}

bool is_set(const Json& value) { return !value.empty() && value != false; }

/// nn.MultiheadAttention's out_proj has the settings of the module around it.
std::string_view as_targeted(std::string_view module) {
  return module.substr(0, module.find(".base_layer."));
}

bool ends_in(std::string_view module, const std::string& name) {
  return module == name || module.ends_with("." + name);
}

/// Matches one module, and not those whose names end like its own.
std::string pattern_for(std::string_view module) {
  std::string pattern = "^";
  for (const char c : module) {
    if (std::string_view(R"(\.^$*+?()[]{}|)").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

Json plain_number(double number) {
  constexpr double largest_whole = 1e9;
  const bool is_whole = number == std::round(number) && std::abs(number) < largest_whole;
  return is_whole ? Json(static_cast<std::int64_t>(number)) : Json(number);
}

/// The commonest value goes in `field`, and the others in `exceptions`.
void set_with_exceptions(Json& config, const char* field, const char* exceptions,
                         const std::map<std::string, double>& values) {
  std::map<double, std::size_t> counts;
  for (const auto& [module, value] : values) ++counts[value];
  const double usual =
      counts.empty()
          ? 1
          : std::ranges::max_element(counts, {}, &decltype(counts)::value_type::second)->first;
  config[field] = plain_number(usual);
  config[exceptions] = Json::object();
  for (const auto& [module, value] : values) {
    if (value != usual) config[exceptions][pattern_for(module)] = plain_number(value);
  }
}

}  // namespace

PeftConfig::PeftConfig(std::string_view text, std::string_view component) {
  const std::string prefix = component.empty() ? "" : fmt::format("{}.", component);
  const Json all = parse_python_json(text);
  for (const auto& [key, value] : all.items()) {
    if (key.starts_with(prefix)) fields_[key.substr(prefix.size())] = value;
  }
  const Json& kind = field_of(fields_, "peft_type");
  const auto read = [&](const char* field, const std::string& exceptions) {
    constexpr double peft_default = 8;
    PerModuleNumber setting{fields_.contains(field) ? number_in(fields_[field], field)
                                                    : peft_default};
    const std::vector<std::string> keys = keys_in_order(text, prefix + exceptions);
    if (keys.size() > most_patterns) {
      fail<FormatError>("impossible size: {} has {}", exceptions, counted(keys.size(), "pattern"));
    }
    for (const std::string& key : keys) {
      setting.exceptions.emplace_back(Pattern(fmt::format(R"(^(.*\.)?({})$)", key)),
                                      number_in(field_of(fields_[exceptions], key), exceptions));
    }
    return setting;
  };
  rank_ = read("r", "rank_pattern");
  alpha_ = read(kind == "LOHA" || kind == "LOKR" ? "alpha" : "lora_alpha", "alpha_pattern");
}

double PeftConfig::PerModuleNumber::of(std::string_view module) const {
  const auto found = std::ranges::find_if(
      exceptions, [&](const auto& exception) { return exception.first.found_in(module); });
  return found == exceptions.end() ? usual : found->second;
}

void PeftConfig::require_supported() const {
  static const Pattern kinds(R"re(^(null|"(LORA|LOHA|LOKR|TRAINABLE_TOKENS)")$)re");
  if (const std::string kind = dump_json(field_of(fields_, "peft_type")); !kinds.found_in(kind)) {
    fail<UnsupportedError>(
        "its peft_type is {}; weightcast applies LORA, LOHA, LOKR and TRAINABLE_TOKENS",
        printable(kind));
  }
  // PEFT's variants have such fields, so one that is not known here may change any result.
  static const Pattern variant(
      "^use_|_config$|^(alora_invocation_tokens|layer_replication|target_parameters)$");
  static const Pattern understood(
      "^(use_(rslora|dora|effective_conv2d)|"
      "(astra|corda|eva|kasa|loftq|lora_ga|megatron|monteclora|runtime|velora)_config)$");
  for (const auto& [field, value] : fields_.items()) {
    if (is_set(value) && variant.found_in(field) && !understood.found_in(field)) {
      fail<UnsupportedError>("it sets {}, which weightcast does not apply", printable(field));
    }
  }
}

std::string PeftConfig::alteration() const {
  if (!field_of(fields_, "kasa_config").is_null()) return "kasa";
  static const Pattern harmless("(?i)^(true|false|gaussian|eva|orthogonal|mica|nora|lycoris)$");
  for (const char* field : {"init_lora_weights", "init_weights"}) {
    const Json& start = field_of(fields_, field);
    const std::string name = start.is_string() ? start.get<std::string>() : dump_json(start);
    if (!start.is_null() && !harmless.found_in(name)) return name;
  }
  return "";
}

bool PeftConfig::targets(std::string_view module) const {
  const Json& targets = field_of(fields_, "target_modules");
  if (targets.is_null() || targets == "all-linear" || flag("ensure_weight_tying")) return true;
  if (targets.is_string()) {
    try {
      return Pattern(fmt::format("^({})$", targets.get<std::string>())).found_in(module);
    } catch (const UsageError&) {
      return true;  // Python's expressions can look ahead, and ours cannot.
    }
  }
  return std::ranges::any_of(targets, [&](const Json& name) {
    return name.is_string() && ends_in(module, name.get_ref<const std::string&>());
  });
}

bool PeftConfig::describes(const Adapter& adapter) const {
  return std::ranges::all_of(adapter.patches, [&](const Patch& patch) {
    if (!is_factored(patch.change)) return true;
    const std::string_view module = as_targeted(patch.module);
    const auto rank = static_cast<double>(rank_of(patch.change));
    return (rank == 0 || rank == rank_.of(module)) &&
           patch.magnitude.has_value() == flag("use_dora") && targets(module);
  });
}

bool PeftConfig::trains_a_copy_of(std::string_view module) const {
  const std::string path = fmt::format("{}.", module);
  return !flag("ensure_weight_tying") &&
         std::ranges::any_of(field_of(fields_, "modules_to_save"), [&](const Json& name) {
           return name.is_string() && path.find(name.get<std::string>() + ".") != path.npos;
         });
}

std::vector<std::uint64_t> PeftConfig::tokens_of(std::string_view module,
                                                 std::uint64_t count) const {
  const Json* tokens = &field_of(fields_, "trainable_token_indices");
  if (tokens->is_null()) tokens = &field_of(fields_, "token_indices");
  if (tokens->is_object()) {
    // A head that is not listed has the tokens of the embedding that it is tied to.
    const Json& by_layer = *tokens;
    for (const auto& [layer, own] : by_layer.items()) {
      if (ends_in(module, layer) || (tokens == &by_layer && own.size() == count)) tokens = &own;
    }
  }
  if (!tokens->is_array() || tokens->size() != count ||
      !std::ranges::all_of(*tokens, &Json::is_number_unsigned)) {
    fail<FormatError>("the adapter's config does not list its {}", counted(count, "token"));
  }
  return tokens->get<std::vector<std::uint64_t>>();
}

bool PeftConfig::shares_tokens() const {
  const Json& tokens = field_of(fields_, "trainable_token_indices");
  return !tokens.is_object() || tokens.size() == 1;
}

double PeftConfig::scale_of(std::string_view module, std::uint64_t rank,
                            std::optional<double> alpha) const {
  module = as_targeted(module);
  const double stated = rank_.of(module);
  if (stated <= 0 || (rank != 0 && stated != static_cast<double>(rank))) {
    fail<FormatError>("its rank is {}, but the adapter's config says {}", rank, stated);
  }
  const double scale =
      alpha.value_or(alpha_.of(module)) / (flag("use_rslora") ? std::sqrt(stated) : stated);
  if (std::abs(scale) > FLT_MAX) {
    fail<ValueError>("the adapter's config gives it a scale of {}", scale);
  }
  return scale;
}

std::map<std::string, PeftConfig> peft_configs_of(const Model& model) {
  std::map<std::string, PeftConfig> configs;
  for (const SideFile& file : model.side_files) {
    if (file.path.filename() != peft_config_file) continue;
    located(path_label(file.path), [&] {
      configs.try_emplace(path_text(file.path.parent_path()), *SideFiles{{file}}.text(file.path),
                          "");
    });
  }
  const std::string text = text_at(model.metadata, peft_config_key);
  if (!configs.empty() || text.empty()) return configs;
  located(peft_config_key, [&] {
    const Json all = parse_python_json(text);
    for (const auto& [key, value] : all.items()) {
      const std::size_t dot = key.find('.');
      const std::string component = dot == std::string::npos ? "" : key.substr(0, dot);
      configs.try_emplace(component, text, component);
      if (configs.size() > most_components) {
        fail<FormatError>("impossible size: it is for over {} components", most_components);
      }
    }
  });
  return configs;
}

Json peft_config_for(const std::vector<Patch>& patches, const Json& inherited) {
  Json config{{"peft_type", "LORA"}, {"inference_mode", true},  {"bias", "none"},
              {"use_dora", false},   {"fan_in_fan_out", false}, {"lora_dropout", 0.0}};
  for (const char* field : {"base_model_name_or_path", "task_type", "revision", "auto_mapping"}) {
    if (!field_of(inherited, field).is_null()) config[field] = inherited[field];
  }
  std::map<std::string, double> ranks;
  std::map<std::string, double> alphas;
  std::set<std::string> replaced;
  for (const Patch& patch : patches) {
    if (std::holds_alternative<Replacement>(patch.change)) {
      if (!patch.is_bias) replaced.insert(patch.module);
    } else if (patch.is_bias) {
      config["lora_bias"] = true;
    } else {
      ranks[patch.module] = static_cast<double>(rank_of(patch.change));
      alphas[patch.module] = patch.scale * ranks[patch.module];
      config["target_modules"].push_back(patch.module);
      if (patch.magnitude) config["use_dora"] = true;
      if (patch.is_turned) config["fan_in_fan_out"] = true;
    }
  }
  std::erase_if(replaced, [&](const std::string& module) { return ranks.contains(module); });
  if (!replaced.empty()) config["modules_to_save"] = replaced;
  set_with_exceptions(config, "r", "rank_pattern", ranks);
  set_with_exceptions(config, "lora_alpha", "alpha_pattern", alphas);
  return config;
}

}  // namespace weightcast::adapters
