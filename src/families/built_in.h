#pragma once

// Gives access to the family descriptions that are compiled into the library.

#include <string_view>
#include <vector>

namespace weightcast {

/// A file of data/, with the fields that tell without parsing it whether a job needs it.
struct Outline {
  std::string_view name;
  std::string_view extends;
  std::string_view optional_prefix;
  std::vector<std::string_view> before;
  std::vector<std::string_view> anchors;
  std::string_view text;
};

/// In the order of their files' names. cmake/families.cmake writes this function.
std::vector<Outline> built_in_outlines();

}  // namespace weightcast
