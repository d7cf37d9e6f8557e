#pragma once

// Finds the config that holds a PEFT adapter's scale, beside its file or where its links lead.

#include <filesystem>

#include "open/opening.h"

namespace weightcast {

/// Gives `stored`, which was read from `path`, its config and tokenizer if it is a PEFT adapter.
void add_peft_files(const Opening& opening, const std::filesystem::path& path, Model& stored);

}  // namespace weightcast
