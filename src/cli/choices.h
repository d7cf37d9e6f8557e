#pragma once

// The names that options take, for --help, completion and suggestions. Only the library refuses a
// name, so one that is missing here still works.

#include "cli/syntax.h"

namespace weightcast::cli::choices {

Words types();
Words targets();
Words formats();
Words layouts();
/// Those that are usual. A pipeline may have any.
Words components();
Words dialects();
Words schedulers();
Words runtimes();

}  // namespace weightcast::cli::choices
