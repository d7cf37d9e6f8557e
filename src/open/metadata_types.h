#pragma once

// GGUF's consumers insist on the width of each value, and no other format keeps it. So that a model
// can pass through those and come back, the types travel in a key of their own.

#include "weightcast/metadata.h"

namespace weightcast {

/// Adds the record, if any value has a width that Python does not have.
void record_types(Metadata& metadata);

/// Applies and removes the record. A value that no longer suits its type stays as it is.
void restore_types(Metadata& metadata);

}  // namespace weightcast
