#include "open/metadata_types.h"

#include "core/text/json.h"
#include "core/text/value_types.h"

namespace weightcast {
namespace {

constexpr const char* types_key = "weightcast.types";

bool is_pythonic(std::string_view type) {
  if (type.ends_with("[]")) type.remove_suffix(2);
  return type == "str" || type == "bool" || type == "i64" || type == "f64";
}

}  // namespace

void record_types(Metadata& metadata) {
  Json types = Json::object();
  bool is_needed = false;
  for (const auto& [key, value] : metadata) {
    const std::string type = type_name(value);
    if (type != "str") types[key] = type;
    is_needed = is_needed || !is_pythonic(type);
  }
  if (is_needed) metadata[types_key] = dump_json(types);
}

void restore_types(Metadata& metadata) {
  const auto record = metadata.extract(types_key);
  if (record.empty()) return;
  const Json types = json_if_valid(to_text(record.mapped()));
  for (auto& [key, value] : metadata) {
    const auto type = types.find(key);
    if (type == types.end() || !type->is_string()) continue;
    if (std::optional<Value> typed = parse_value(type->get<std::string>(), to_text(value))) {
      value = *std::move(typed);
    }
  }
}

}  // namespace weightcast
