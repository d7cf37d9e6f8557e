#pragma once

// Changes to a model that pick tensors by their names.

#include <string>

namespace weightcast {

/// Gives `type` (a type's name, or "keep") to the tensors in whose name `pattern` is found.
struct Rule {
  std::string pattern;  ///< RE2 syntax.
  std::string type;
};

/// Replaces the first `from` in each tensor's name; a leading "^" ties it to the start.
struct Rename {
  std::string from;
  std::string to;
};

}  // namespace weightcast
