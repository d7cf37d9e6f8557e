// Runs a verb on a request in JSON, and describes the requests that the verbs take.

#include <algorithm>
#include <array>

#include "commands/option_table.h"
#include "commands/verb_table.h"
#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "io/inputs.h"
#include "weightcast/commands.h"

namespace weightcast {
namespace commands {
namespace {

Fields fields_of(Request& request, CommonOptions& common) {
  Fields fields;
  describe_common(fields, common);
  request.describe(fields);
  return fields;
}

Given given_of(const std::string& key, const Json& value) {
  using enum Given::Type;
  if (value.is_string()) return {key, text, value.get<std::string>()};
  if (value.is_array()) {
    Given given{key, list};
    for (const Json& item : value) given.items.push_back(given_of(key, item));
    return given;
  }
  if (value.is_object()) return {key, other, "an object"};
  return {key, value.is_null() ? none : value.is_boolean() ? boolean : number, dump_json(value)};
}

/// An object's pairs are listed as the text has them, since the order of rules matters.
Json pairs_in(const Json& object, std::string_view request, const std::string& key) {
  Json pairs = Json::array();
  for (const std::string& first : keys_in_order(request, key)) {
    pairs.push_back(Json::array({first, object.at(first)}));
  }
  return pairs;
}

void fill(const Fields& fields, std::string_view verb, std::string_view text) {
  const Json request = located("the request", [&] { return parse_json(text); });
  if (!request.is_object()) fail<UsageError>("the request is not a JSON object");
  const Words keys = fields.keys();
  for (const auto& [key, value] : request.items()) {
    if (std::ranges::count(keys, key) > 0) continue;
    fail_choice(key, keys, "{} has no option {}; it has {}", verb, quote(key),
                fmt::join(keys, ", "));
  }
  for (const Field& field : fields.with_keys()) {
    const std::string& key = field.name.key;
    const Json& value = field_of(request, key);
    if (value.is_null() && field.name.is_required()) fail<UsageError>("{} needs {}", verb, key);
    const bool has_pairs = value.is_object() && field.type == Field::Type::pair;
    field.give(given_of(key, has_pairs ? pairs_in(value, text, key) : value));
  }
}

Json schema_of(const Field& field) {
  constexpr std::array types{"boolean", "text",  "path", "number", "integer",
                             "size",    "model", "lora", "pair"};
  const bool has_flag = field.reach == Field::Reach::everywhere && !field.name.is_argument();
  return {{"key", field.name.key},
          {"flag", has_flag ? Json(field.name.flag().substr(field.name.usage.find("--"))) : Json()},
          {"type", types.at(static_cast<std::size_t>(field.type))},
          {"required", field.name.is_required()},
          {"repeated", field.is_repeated},
          {"choices", field.choices},
          {"group", or_null(field.group)},
          {"help", field.help}};
}

}  // namespace
}  // namespace commands

std::string run_json(std::string_view verb, std::string_view request, const Context& context) {
  const std::unique_ptr<commands::Request> filled = commands::make_request(verb);
  commands::CommonOptions common;
  commands::fill(commands::fields_of(*filled, common), verb, request);
  const io::JobInputs inputs;
  commands::Job job{context};
  common.apply_to(job);
  return filled->run(job).report;
}

std::string commands_json() {
  Json schema = Json::object();
  for (const commands::Verb& verb : commands::verbs()) {
    if (verb.make == nullptr) continue;
    schema[verb.name]["summary"] = verb.summary;
    commands::CommonOptions common;
    for (const commands::Field& field : commands::fields_of(*verb.make(), common).with_keys()) {
      schema[verb.name]["options"].push_back(commands::schema_of(field));
    }
  }
  return dump_json(schema, report_indent);
}

}  // namespace weightcast
