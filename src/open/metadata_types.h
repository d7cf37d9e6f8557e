#pragma once

// Records the types of metadata values in a key of their own. GGUF's consumers insist on each
// value's width, which no other format keeps, and a model should survive the trip there and back.

#include "weightcast/metadata.h"

namespace weightcast {

/// Adds the record, if any value has a width that Python does not have.
void record_types(Metadata& metadata);

/// Applies and removes the record. A value that does not parse as its recorded type stays as it is.
void restore_types(Metadata& metadata);

}  // namespace weightcast
