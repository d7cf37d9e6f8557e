#pragma once

// The errors that were measured while a release was written, kept in a file beside it. They cannot
// go in the weight files, whose headers are fixed before any weight is read.

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "weightcast/release.h"

namespace weightcast {

struct MeasuredError {
  /// The type or mix that was asked for.
  std::string type;
  double relative_error = 0;
  /// Whether the error was measured against weights that were quantized themselves.
  bool has_quantized_source = false;
};

/// Adds the files of a release that has been written, and keeps those of earlier ones.
void record_errors(const Release& release, std::span<const Summary> summaries);

/// What was recorded for a weight file, or for the first of its shards. The file is known by its
/// bytes, so it may be renamed, and another in its place has no record.
std::optional<MeasuredError> measured_error_of(const std::filesystem::path& file);

}  // namespace weightcast
