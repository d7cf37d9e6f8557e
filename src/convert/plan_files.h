#pragma once

// The last step of planning: tensors whose names and types are settled get files and offsets.

#include <cstdint>
#include <filesystem>
#include <string>

#include "families/targets/check.h"
#include "formats/format.h"
#include "weightcast/plan.h"

namespace weightcast {

void add_plain_file(Plan& plan, const std::filesystem::path& path, const Tensor& bytes);

struct WeightFiles {
  const Origin& source;
  const Writer& writer;
  /// The most bytes of tensors in one shard; 0 writes a single file.
  std::uint64_t shard_size;
  std::string mix;
  /// Null if the files are for no program in particular.
  const Loader* loader;
};

/// Adds one file at `path` to the plan, or else shards that are named after it, and their index.
Storage add_weight_files(Plan& plan, const std::filesystem::path& path, const Model& model,
                         const WeightFiles& how);

}  // namespace weightcast
