// Metadata values as text.

#include "weightcast/metadata.h"

#include <fmt/format.h>

#include <cmath>
#include <concepts>

#include "core/text/json.h"

namespace weightcast {
namespace {

std::string literal(const std::string& text) { return dump_json(Json(text)); }

std::string literal(std::integral auto number) { return fmt::format("{}", number); }

std::string literal(std::floating_point auto number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

template <typename T>
std::string literal(const std::vector<T>& list) {
  std::string text = "[";
  for (const T& item : list) text += (text.size() > 1 ? ", " : "") + literal(item);
  return text + "]";
}

}  // namespace

std::string to_text(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  return std::visit([](const auto& held) { return literal(held); }, value);
}

std::string text_at(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : to_text(found->second);
}

}  // namespace weightcast
