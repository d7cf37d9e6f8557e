#include "core/text/value_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <concepts>
#include <utility>

#include "core/text/json.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

template <typename T>
std::string name_for(const T& /*example*/) {
  if (std::same_as<T, std::string>) return "str";
  if (std::same_as<T, bool>) return "bool";
  return fmt::format("{}{}",
                     std::floating_point<T> ? 'f'
                     : std::is_signed_v<T>  ? 'i'
                                            : 'u',
                     8 * sizeof(T));
}

template <typename T>
std::string name_for(const std::vector<T>& /*example*/) {
  return name_for(T{}) + "[]";
}

template <std::size_t Index = 0>
std::optional<Value> empty_value(std::string_view type) {
  if constexpr (Index == std::variant_size_v<Value>) {
    return std::nullopt;
  } else {
    Value value(std::in_place_index<Index>);
    return type_name(value) == type ? std::optional(std::move(value))
                                    : empty_value<Index + 1>(type);
  }
}

bool parse(std::string_view text, std::string& out) {
  out = text;
  return true;
}

bool parse(std::string_view text, bool& out) {
  out = lowercase(text) == "true";
  return out || lowercase(text) == "false";
}

template <typename Number>
  requires std::is_arithmetic_v<Number>
bool parse(std::string_view text, Number& out) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), out);
  return error == std::errc() && end == text.data() + text.size();
}

bool parse(std::string_view text, std::vector<std::string>& out) {
  const Json list = json_if_valid(text);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string))) {
    return false;
  }
  out = list.get<std::vector<std::string>>();
  return true;
}

/// Parses a list of numbers or booleans directly, as JSON would lose infinities and round twice.
template <typename T>
bool parse(std::string_view text, std::vector<T>& out) {
  constexpr std::string_view separators = ", \"";  // Pickles carry the largest integers as text.
  if (!text.starts_with('[') || !text.ends_with(']')) return false;
  for (std::size_t at = 1; (at = text.find_first_not_of(separators, at)) < text.size() - 1;) {
    const std::size_t end = std::min(text.find_first_of(separators, at), text.size() - 1);
    T item{};
    if (!parse(text.substr(at, end - at), item)) return false;
    out.push_back(item);
    at = end;
  }
  return true;
}

}  // namespace

std::string type_name(const Value& value) {
  return std::visit([](const auto& held) { return name_for(held); }, value);
}

bool is_type_name(std::string_view name) { return empty_value(name).has_value(); }

std::optional<Value> parse_value(std::string_view type, std::string_view text) {
  std::optional<Value> value = empty_value(type);
  if (value && !std::visit([&](auto& held) { return parse(text, held); }, *value)) value.reset();
  return value;
}

}  // namespace weightcast
