#pragma once

// Gives patches the names that a dialect's program loads, or says why it would load none. ComfyUI
// stands for the programs that read kohya's dialect.

#include <string>
#include <vector>

#include "adapters/naming.h"
#include "adapters/write/dialects.h"

namespace weightcast::adapters {

/// Where the keys of an owner's patches differ from the dialect's usual ones.
struct KeyStyle {
  /// Whether each module has the key that it had in the input.
  bool keeps_labels = false;
  /// What stands before diffusers' names, if they were kept for ComfyUI.
  std::string prefix{};
};

struct Renaming {
  std::vector<Patch> patches;
  /// For each patch, why the program would not load it, or nothing.
  std::vector<std::string> obstacles;
  KeyStyle style{};
};

/// For the settled patches of one owner, of which each weight has at most one. Keys that are in the
/// dialect already stay as they are if `prefers_own_keys`, or if nothing better is known.
Renaming renamed_for(const Dialect& dialect, const Namer& namer, std::vector<Patch> patches,
                     bool prefers_own_keys);

}  // namespace weightcast::adapters
