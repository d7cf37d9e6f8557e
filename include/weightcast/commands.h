#pragma once

// The command's verbs for other programs, with requests and reports in JSON:
//
//   run_json("convert", R"({"source": "in.ckpt", "out": "out.gguf", "type": "q8_0"})");

#include <string>
#include <string_view>

#include "weightcast/context.h"

namespace weightcast {

/// Runs a verb such as "convert" or "lora resize", and returns what the command prints with --json.
/// `request` is an object with the keys that `commands_json` lists. Each guess becomes a warning.
std::string run_json(std::string_view verb, std::string_view request, const Context& context = {});

/// For each verb, its summary and its options, with their keys, types, choices and help.
std::string commands_json();

}  // namespace weightcast
