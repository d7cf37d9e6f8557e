#pragma once

// Throwing errors with formatted messages, and adding to them where they happened.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>

#include "weightcast/error.h"

namespace weightcast {

template <typename ErrorType, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw ErrorType(fmt::format(format, std::forward<Args>(args)...));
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
