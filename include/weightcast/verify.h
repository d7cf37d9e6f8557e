#pragma once

// Checking a model for damage, and whether a given program would load it.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/notes.h"
#include "weightcast/open.h"

namespace weightcast {

struct Verification {
  /// Each names a file or a tensor and what is wrong with it. Empty for a sound model.
  std::vector<std::string> findings;
  /// What the reader chose and left out, and so did not check.
  Notes notes;
  /// What was read to the last byte.
  std::uint64_t tensors = 0;
  std::uint64_t bytes = 0;
  /// From `verify_for` on an adapter: its modules, and those that the target would load.
  std::uint64_t modules = 0;
  std::uint64_t loaded_modules = 0;
};

/// Checks a model's structure strictly, its checksums, that no shard is missing, and every weight
/// for NaN and infinity. Damage is a finding; only a failure to look throws.
Verification verify(const std::filesystem::path& path, const OpenOptions& options = {},
                    const Context& context = {});

/// Like `verify`, and also checks whether the target, one of `ConvertOptions::target`, would load
/// the model.
Verification verify_for(std::string_view target, const std::filesystem::path& path,
                        const OpenOptions& options = {}, const Context& context = {});

/// The document that `verify --json` prints.
std::string to_json(const Verification& verification);

}  // namespace weightcast
