#pragma once

// The arithmetic in family descriptions. A JSON string that starts with "=" is a formula, in a
// small part of Python's syntax; docs/families.md lists it. Whatever is unknown is null, and null
// passes through arithmetic, so that "dim('x', 0) or 64" supplies a default.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/json.h"

namespace weightcast {

/// What the names in a formula mean. Both return nothing for a name that they do not know.
struct Scope {
  std::function<std::optional<Json>(std::string_view name)> variable{};
  std::function<std::optional<Json>(std::string_view name, const Json& arguments)> function{};

  Scope with(std::string name, Json value) const;
};

/// `data` with each formula in it replaced by its value. Throws `FormatError` for a faulty one.
Json evaluate(const Json& data, const Scope& scope);

/// Throws `FormatError` if a formula in `data` is malformed.
void check_syntax(const Json& data);

/// `text` with each {expression} replaced by its value.
std::string interpolate(std::string_view text, const Scope& scope);

/// As in Python, null, false, zero and empty strings, lists and objects are false.
bool is_true(const Json& value);

/// The numbers from 0 up to `count`; none for null. Throws `FormatError` for an absurd count.
Json range_of(const Json& count);

}  // namespace weightcast
