#pragma once

// Whether a program loads a model or an adapter, for both `convert --for` and `verify --for`.

#include <cstddef>
#include <string>
#include <vector>

#include "families/targets/check.h"

namespace weightcast {

struct Verdict {
  /// Why the program would not load it, or would load it wrongly.
  std::vector<std::string> obstacles{};
  /// What the user needs to know; empty if there are obstacles.
  std::vector<std::string> cautions{};
  /// For an adapter, how many modules it has, and how many of them the program would load.
  std::size_t modules = 0;
  std::size_t loaded_modules = 0;
};

Verdict judge_for(const Target& target, const Recognition& known, const Storage& storage,
                  const Context& context);

}  // namespace weightcast
