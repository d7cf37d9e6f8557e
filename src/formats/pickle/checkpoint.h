#pragma once

// Turns the tree of a pickled checkpoint into a model.

#include "formats/format.h"
#include "formats/pickle/tree.h"

namespace weightcast::pickle {

/// The attribute of the top-level OrderedDict in which weightcast keeps metadata. Unlike an entry,
/// it does not get in the way of load_state_dict.
inline constexpr std::string_view metadata_attribute = "_weightcast_metadata";

/// Finds the weights among what a training script saved: unwraps them, leaves optimizer state out,
/// turns plain values into metadata, and notes what it chose and left.
Model assemble(const Pickle& pickle, const Tree& tree, const OpenOptions& options);

}  // namespace weightcast::pickle
