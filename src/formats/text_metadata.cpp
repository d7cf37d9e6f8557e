#include "formats/text_metadata.h"

#include <algorithm>
#include <concepts>

#include "core/text/json.h"
#include "core/text/text.h"

namespace weightcast {

bool is_all_utf8(std::string_view key, const Value& value) {
  const auto is_valid = []<typename T>(const T& held) {
    if constexpr (std::same_as<T, std::string>) return is_utf8(held);
    if constexpr (std::same_as<T, std::vector<std::string>>) {
      return std::ranges::all_of(held, is_utf8);
    }
    return true;
  };
  return is_utf8(key) && std::visit(is_valid, value);
}

std::string metadata_as_json(const Metadata& metadata, Notes& notes) {
  Json object = Json::object();
  std::vector<std::string> typed;
  std::vector<std::string> not_utf8;
  for (const auto& [key, value] : metadata) {
    object[key] = to_text(value);
    if (!std::holds_alternative<std::string>(value)) typed.push_back(key);
    if (!is_all_utf8(key, value)) not_utf8.push_back(key);
  }
  if (!typed.empty()) {
    notes.add("this format's metadata is text, so these values are stored as JSON: " +
              quote_some(typed));
  }
  if (!not_utf8.empty()) {
    notes.add("bytes that are not UTF-8 become U+FFFD in metadata " + quote_some(not_utf8));
  }
  return dump_json(object);
}

Metadata metadata_from_json(std::string_view text) {
  const Json object = json_if_valid(text);
  Metadata metadata;
  if (!object.is_object()) return metadata;
  for (const auto& [key, value] : object.items()) {
    if (value.is_string()) metadata[key] = value.get<std::string>();
  }
  return metadata;
}

}  // namespace weightcast
