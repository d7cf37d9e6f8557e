#pragma once

// What a user may have meant by a word that is wrong.

#include <span>
#include <string>
#include <string_view>

#include "cli/syntax.h"

namespace weightcast::cli {

/// "did you mean a or b?", or nothing if no candidate is close.
std::string did_you_mean(std::string_view typed, const Words& candidates);

/// The advice, if there is any, goes on a line of its own, since a list of choices can be long.
std::string with_advice(const std::string& problem, const std::string& advice);

/// These two are empty if there is nothing to suggest.
std::string advice_on_command(std::string_view typed, const CommandSyntax& group,
                              const Syntax& syntax);
std::string advice_on_option(std::string_view typed, const CommandSyntax& command,
                             const Syntax& syntax);

/// Suggests a value for an option that the library refused. The library checks values, since what
/// is valid depends on the model; its message quotes the wrong one and lists the valid ones, and
/// this picks the nearest of those.
std::string advice_on_refusal(std::string refusal, std::span<const char* const> line,
                              const CommandSyntax& command);

}  // namespace weightcast::cli
