#pragma once

// Finds and loads a runtime's shared library, in Python environments or on the loader's path.

#include <functional>
#include <string_view>

#include "io/process.h"

namespace weightcast::runtime {

struct Distribution {
  std::string_view title;
  std::string_view library;
  /// The environment variable that names a library, or a folder with one, in place of the search.
  std::string_view variable;
  /// Where the wheel keeps the library, under site-packages.
  std::string_view wheel_folder;
  std::string_view pip_package;
};

/// The first copy of a runtime that loads and that `vet` does not throw at. The `IoError` says how
/// to install one, and what was tried.
io::SharedLibrary find_library(const Distribution& distribution,
                               const std::function<void(const io::SharedLibrary&)>& vet);

}  // namespace weightcast::runtime
