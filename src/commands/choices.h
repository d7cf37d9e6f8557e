#pragma once

// The names that options take, for --help, completion and suggestions. Only the library refuses a
// name, so one that is missing here still works.

#include <string>
#include <vector>

namespace weightcast::choices {

std::vector<std::string> types();
std::vector<std::string> targets();
std::vector<std::string> formats();
std::vector<std::string> layouts();
/// Only the usual components: a pipeline may give its own any names.
std::vector<std::string> components();
std::vector<std::string> dialects();
std::vector<std::string> schedulers();
std::vector<std::string> runtimes();

}  // namespace weightcast::choices
