#pragma once

// Converts between Mistral's tekken.json and transformers' tokenizer.json. Both list the same
// tokens in the same order, the special ones first.

#include <string>
#include <string_view>

#include "core/text/json.h"

namespace weightcast::llamacpp {

std::string tekken_from_tokenizer(std::string_view tokenizer);

/// Only the vocabulary and the special tokens, since tekken.json has no merges.
Json tokenizer_from_tekken(std::string_view tekken);

}  // namespace weightcast::llamacpp
