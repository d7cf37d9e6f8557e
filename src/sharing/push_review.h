#pragma once

// Looking for private data in what `push` is about to publish.

#include <filesystem>
#include <string>
#include <vector>

#include "core/byte_source.h"
#include "weightcast/context.h"

namespace weightcast {

struct FileToReview {
  std::string name;
  SharedBytes bytes;
  /// Empty for the card, which is made in memory.
  std::filesystem::path path{};
};

/// Throws at a credential in a file that no glob of `not_secret` matches, and warns of local paths
/// and embedded workflows. Of weights, only the header and the two ends are read.
void review_before_push(const std::vector<FileToReview>& files,
                        const std::vector<std::string>& not_secret, const Context& context);

}  // namespace weightcast
