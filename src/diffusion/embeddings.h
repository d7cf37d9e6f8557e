#pragma once

// Adds textual inversions to the text encoders of a pipeline.

#include <span>
#include <string>
#include <vector>

#include "diffusion/tokenizer.h"
#include "weightcast/context.h"
#include "weightcast/embedding.h"

namespace weightcast::diffusion {

/// A word for one text encoder's tokenizer, and the new rows of its table that it stands for.
struct NewToken {
  std::string encoder;
  std::string word;
  TokenIds ids;
};

/// Textual inversion: appends each embedding's vectors to the text encoders' tables of tokens.
std::vector<NewToken> grow_tables(Model& pipeline, std::span<const Embedding> embeddings,
                                  const Context& context);

/// The table in which a text encoder looks its tokens up, or null.
const NamedTensor* find_token_table(const Model& pipeline, const std::string& encoder);

}  // namespace weightcast::diffusion
