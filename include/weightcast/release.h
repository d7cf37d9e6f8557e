#pragma once

// Writing a model in several types at once, from one read of its weights.

#include <filesystem>
#include <string>
#include <vector>

#include "weightcast/convert.h"

namespace weightcast {

struct Release {
  /// As they were given, and as they stand in the names of the files.
  std::vector<std::string> types;
  /// One for each type, equal to what `plan` gives for that type alone.
  std::vector<Plan> plans;
};

/// Plans an output for each of the types in `options.type`, which are separated by commas. Each
/// takes the place of "{type}" in the file name of `output`. If no extension follows that, each
/// type gets its own container: GGUF for GGUF's types, and safetensors for the others.
Release plan_release(const Model& model, const std::filesystem::path& output,
                     const ConvertOptions& options, const Context& context = {});

/// Writes all the files or none, and gives a summary for each plan. The errors are also noted in
/// measured-errors.json beside the files, where `make_card` finds them.
std::vector<Summary> execute(const Release& release, const Context& context = {});

/// The documents that `convert --dry-run --json` and `convert --json` print for a release.
std::string to_json(const Release& release);
std::string to_json(const Release& release, const std::vector<Summary>& summaries);

}  // namespace weightcast
