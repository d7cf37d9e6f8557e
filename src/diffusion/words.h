#pragma once

// What CLIP's tokenizer does to text before it looks anything up.

#include <string>
#include <string_view>
#include <vector>

namespace weightcast::diffusion {

/// In NFC and lower case, with each run of white space as one blank. The text must be UTF-8.
std::string normalized(std::string_view text);

/// Splits normalized text into runs of letters, single digits, runs of anything else, and endings
/// like 's.
std::vector<std::string_view> words_in(std::string_view text);

}  // namespace weightcast::diffusion
