#pragma once

// Which weights a folder holds, and which of them to read.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "io/files.h"
#include "open/folders/file_names.h"

namespace weightcast {

/// A set of weight files, and the one file by which to open it. As in transformers, a single file
/// is preferred to an index.
struct WeightSet {
  std::string file;
  FileName name;

  bool is_variant(std::string_view variant) const;
};

std::vector<WeightSet> weight_sets_in(const io::Files& files, const std::filesystem::path& folder);

std::vector<std::string> folders_with_weights(const io::Files& files,
                                              const std::filesystem::path& folder);

/// The folder's sets, with the one to read first. Throws if there is none, or if nothing decides
/// between two.
std::vector<WeightSet> ranked_weight_sets(const io::Files& files,
                                          const std::filesystem::path& folder,
                                          std::string_view variant, bool wants_adapter);

[[noreturn]] void fail_no_weights(const io::Files& files, const std::filesystem::path& folder);

}  // namespace weightcast
