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
/// Those that are usual. A pipeline may have any.
std::vector<std::string> components();
std::vector<std::string> dialects();
std::vector<std::string> schedulers();
std::vector<std::string> runtimes();

}  // namespace weightcast::choices
