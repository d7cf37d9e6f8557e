#pragma once

// What a user may have meant by a word that is wrong.

#include <string>
#include <string_view>

#include "cli/syntax.h"

namespace weightcast::cli {

/// "did you mean a or b?", or nothing if no candidate is close.
std::string did_you_mean(std::string_view typed, const Words& candidates);

/// These two are empty if there is nothing to suggest.
std::string advice_on_command(std::string_view typed, const CommandSyntax& group,
                              const Syntax& syntax);
std::string advice_on_option(std::string_view typed, const CommandSyntax& command,
                             const Syntax& syntax);

}  // namespace weightcast::cli
