#pragma once

// The outputs that a list of types and a name with {type} in it stand for.

#include <filesystem>
#include <string>
#include <vector>

#include "weightcast/convert.h"

namespace weightcast {

struct TypedOutput {
  std::string type;
  std::filesystem::path path;
};

/// Whether there are several types, or the output's name has a place for one.
bool asks_for_release(const std::filesystem::path& output, const ConvertOptions& options);

/// Throws `UsageError` unless each type gets a file of its own, and all lie in one folder.
std::vector<TypedOutput> outputs_of_release(const std::filesystem::path& output,
                                            const ConvertOptions& options);

}  // namespace weightcast
