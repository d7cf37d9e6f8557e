#include "families/layouts/config.h"

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {

namespace {

Config known_with_shapes(const Facts& facts) {
  const Family& family = facts.family();
  Config config{facts.known().is_object() ? facts.known() : Json::object()};
  Json& values = config.values;
  for (const auto& [key, formula] : facts.assumed().items()) {
    if (!field_of(values, key).is_null()) continue;
    const Json value = facts(formula);
    if (value.is_null() || values.contains(key)) continue;
    values[key] = value;
    config.assumed.push_back(
        fmt::format("{} = {}", key, value.size() > 4 ? "the usual list" : dump_json(value)));
  }
  for (const auto& [key, formula] : family["config"].items()) {
    Json value = facts(formula);
    const Json& before = field_of(values, key);
    if (value.is_null() && before.is_boolean()) value = false;
    const bool are_alike = before.is_number() ? value.is_number() : before.type() == value.type();
    if (are_alike && before != value && !key.starts_with('_')) config.corrected.push_back(key);
    if (!value.is_null() || !before.is_null()) values[key] = value == "None" ? Json() : value;
  }
  return config;
}

}  // namespace

Config derive_config(const Facts& facts, bool for_folder) {
  const Family& family = facts.family();
  if (family["config"].is_null() && !facts.known().is_object()) {
    fail<UnsupportedError>(
        "weightcast cannot work out the config of {}; pass a folder that has one to --like",
        family.title);
  }
  Config config = known_with_shapes(facts);
  std::vector<std::string> needed = strings_in(family["needs"]);
  std::erase_if(needed, [&](const auto& key) { return !field_of(config.values, key).is_null(); });
  // Doubtful values need no answer if there is a config, whose omissions mean the library's
  // defaults, or a pipeline, which settles them.
  if (for_folder && !facts.known().is_object() && !facts.is_in_pipeline()) {
    for (const std::string& key : strings_in(family["doubtful"])) needed.push_back(key);
  }
  if (!needed.empty()) {
    fail<UsageError>(
        "the weights of {} do not show {}; pass a folder with the model's config.json to --like",
        family.title, needed.front());
  }
  return config;
}

bool shapes_agree(const Facts& facts) { return known_with_shapes(facts).corrected.empty(); }

bool is_config_for(const Json& config, const Facts& facts) {
  const Json& wanted = field_of(facts.family()["config"], "_class_name");
  return config.is_object() &&
         (wanted.is_null() || field_of(config, "_class_name") == facts(wanted));
}

bool is_config_of_kind(const Json& config, const Facts& facts) {
  const Json wanted = Facts(facts.family(), facts.model(),
                            config)(field_of(facts.family()["config"], "model_type"));
  return is_config_for(config, facts) &&
         (wanted.is_null() || field_of(config, "model_type") == wanted);
}

std::string architecture_of(const Facts& facts) {
  const Json architecture = facts(facts.family()["architecture"]);
  return architecture.is_string() ? architecture.get<std::string>() : facts.family().name;
}

void note_guesses(const Config& config, std::string_view component, Notes& notes) {
  if (!config.assumed.empty()) {
    notes.add(fmt::format("{}: assumed {}", printable(component), fmt::join(config.assumed, ", ")),
              Notes::Kind::assumption);
  }
  if (!config.corrected.empty()) {
    notes.add(fmt::format("{}: set {} by the weights, which differ there from the given config",
                          printable(component), fmt::join(config.corrected, ", ")));
  }
}

}  // namespace weightcast
