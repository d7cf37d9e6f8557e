#pragma once

// `weightcast completion`, which only the command line has.

#include <memory>

#include "cli/syntax.h"
#include "commands/verb_table.h"

namespace weightcast::cli {

std::unique_ptr<commands::Request> completion_request(const Syntax& syntax);

}  // namespace weightcast::cli
