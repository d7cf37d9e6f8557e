#pragma once

// Throwing errors with formatted messages, and adding to them where they happened.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>
#include <vector>

#include "weightcast/error.h"

namespace weightcast {

template <typename ErrorType, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw ErrorType(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws a `UsageError` that also carries the name that was given and those that would do, from
/// which the command suggests one.
template <typename Names = std::vector<std::string_view>, typename... Args>
[[noreturn]] void fail_choice(std::string_view refused, const Names& choices,
                              fmt::format_string<Args...> format, Args&&... args) {
  UsageError error(fmt::format(format, std::forward<Args>(args)...));
  error.refused = refused;
  for (const auto& choice : choices) error.choices.emplace_back(choice);
  throw error;
}

/// Runs `work`, and names `place` in any error that comes out of it.
template <typename Work>
decltype(auto) located(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const Cancelled&) {
    throw;
  } catch (Error& error) {
    error.locate(place);
    throw;
  }
}

}  // namespace weightcast
