#include "commands/option_values.h"

#include <charconv>
#include <cmath>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "core/text/value_types.h"
#include "transforms/edit.h"

namespace weightcast::commands {
namespace {

std::pair<std::string, std::string> split_at(std::size_t equals, std::string_view text,
                                             std::string_view usage) {
  if (equals == std::string_view::npos || equals == 0) {
    fail<UsageError>("expected {}, not {}", usage, quote(text));
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const std::optional<Value> number = parse_value("f64", text);
  return number ? std::optional(std::get<double>(*number)) : std::nullopt;
}

std::uint64_t parse_size(std::string_view option, std::string_view text) {
  static const Pattern size(R"(^\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*$)");
  const std::string lower = lowercase(text);
  double bytes = 0;
  if (const auto parts = size.groups_in(lower)) {
    const std::size_t power =
        (*parts)[1].empty() ? 0 : std::string_view("kmgt").find((*parts)[1]) + 1;
    bytes = std::round(parse_number((*parts)[0]).value_or(0) *
                       std::pow((*parts)[2].empty() ? 1000 : 1024, power));
  }
  if (bytes < 1 || bytes > static_cast<double>(max_size)) {
    fail<UsageError>("{} {} is not a size; write one such as 500MB, 7.5GB or 4GiB", option,
                     quote(text));
  }
  return static_cast<std::uint64_t>(bytes);
}

Shape parse_shape(std::string_view option, std::string_view text) {
  if (text == "scalar") return {};
  if (!Pattern(R"(^\d{1,9}([x,]\d{1,9})*$)").found_in(text)) {
    fail<UsageError>("{} takes sizes with an x between them, not {}", option, quote(text));
  }
  Shape shape;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto read = std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    at = static_cast<std::size_t>(read.ptr - text.data());
  }
  return shape;
}

std::pair<std::string, std::string> parse_pair(std::string_view usage, std::string_view text) {
  return split_at(text.find('='), text, usage);
}

std::pair<std::string, std::string> parse_rule(std::string_view usage, std::string_view text) {
  auto rule = split_at(text.rfind('='), text, usage);
  if (rule.second.empty()) fail<UsageError>("--rule {} names no type", quote(text));
  return rule;
}

std::pair<std::string, Value> parse_set(const std::string& left, const std::string& value) {
  const std::size_t colon = left.rfind(':');
  const std::string type = colon == std::string::npos ? "" : lowercase(left.substr(colon + 1));
  if (!is_type_name(type)) return {left, value};
  return {left.substr(0, colon), parse_setting(left.substr(0, colon), type, value)};
}

}  // namespace weightcast::commands
