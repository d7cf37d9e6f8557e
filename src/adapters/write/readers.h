#pragma once

// Which adapters each program applies in full. A program passes over the keys that it does not
// know, so a mismatch shows only as a weaker effect.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/naming.h"
#include "families/targets/target.h"

namespace weightcast::adapters {

/// What a program makes of an adapter or an embedding.
struct Uptake {
  /// Why the program is not known to apply all of it; empty if it is.
  std::vector<std::string> obstacles{};
  /// Both are 0 for an embedding.
  std::size_t modules = 0;
  std::size_t loaded_modules = 0;
};

/// `writer` is the namer by which the adapter was just translated, whose findings still hold.
Uptake uptake_by(const Target& target, const Model& adapter, Container container,
                 const Context& context, const Namer* writer = nullptr);

/// The dialects that the program reads, the best one first. Throws `UsageError` if it reads none.
std::span<const std::string_view> dialects_of(const Target& target);

}  // namespace weightcast::adapters
