#pragma once

// Hashes and statistics of tensors, for which every byte has to be read.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weightcast/inspect.h"

namespace weightcast {

std::vector<std::string> sha256_of(std::span<const NamedTensor> tensors,
                                   const std::filesystem::path& model, const Context& context);

/// Nothing for a type that cannot be decoded; such a tensor is still read.
std::vector<std::optional<Stats>> stats_of(std::span<const NamedTensor> tensors,
                                           const std::filesystem::path& model,
                                           const Context& context);

}  // namespace weightcast
