#pragma once

// A PEFT adapter's scale is in a config beside it, or beside the file that a link leads to.

#include <filesystem>

#include "open/opening.h"

namespace weightcast {

/// Gives the model that was read from `path` its config and tokenizer, if it is such an adapter.
void add_peft_files(const Opening& opening, const std::filesystem::path& path, Model& stored);

}  // namespace weightcast
