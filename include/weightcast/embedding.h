#pragma once

// Reading a textual-inversion embedding out of an opened model.

#include <optional>
#include <string>
#include <vector>

#include "weightcast/model.h"

namespace weightcast {

/// A textual inversion: rows to add to a text encoder's table of tokens.
struct Embedding {
  /// "diffusers", "ppdiffusers", "a1111", "kohya" or "bare".
  std::string dialect;
  /// The word that stands for the embedding in a prompt; by default, the file's name.
  std::string token;
  /// [vectors, width] for each text encoder: CLIP-L first and, for SDXL, then CLIP-G.
  std::vector<Tensor> vectors;
};

/// Nothing if the model's tensors are not those of an embedding.
std::optional<Embedding> read_embedding(const Model& model);

}  // namespace weightcast
