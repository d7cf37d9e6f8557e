#pragma once

// Gives access to the family descriptions that are compiled into the library.

#include <span>
#include <string_view>

namespace weightcast {

/// The text of each file in data/, which cmake/families.cmake compiles in.
std::span<const std::string_view> built_in_descriptions();

}  // namespace weightcast
