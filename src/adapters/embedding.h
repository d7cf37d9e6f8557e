#pragma once

// Textual-inversion embeddings in each dialect. The reader is declared in the public headers.

#include <string_view>

#include "weightcast/embedding.h"

namespace weightcast::adapters {

/// The tensors and metadata of an embedding in a dialect. Throws `UsageError` if the dialect is
/// unknown, or cannot hold it.
Model write_embedding(const Embedding& embedding, std::string_view dialect);

}  // namespace weightcast::adapters
