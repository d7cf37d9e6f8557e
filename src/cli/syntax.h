#pragma once

// What the parser was told about the command line, as plain data for completion and suggestions.

#include <deque>
#include <string>
#include <vector>

namespace weightcast::cli {

using Words = std::vector<std::string>;

struct OptionSyntax {
  /// "-q" and "--quiet". The long one is last.
  Words names;
  /// What --help calls its value; empty for a flag.
  std::string value;
  std::string help;
  Words choices{};
};

struct CommandSyntax {
  /// "lora convert"; empty for the program itself.
  std::string name;
  std::string summary;
  std::vector<OptionSyntax> options{{{"-h", "--help"}, "", "Print this help"}};
  /// The values that the command's argument takes; empty if the argument is a path.
  Words choices{};

  /// "convert" in "lora convert".
  std::string word() const { return name.substr(name.rfind(' ') + 1); }
  bool is_in(const CommandSyntax& group) const {
    return !name.empty() && name == (group.name.empty() ? "" : group.name + " ") + word();
  }
};

/// The program, and then its commands. A deque keeps references valid as commands are added.
using Syntax = std::deque<CommandSyntax>;

}  // namespace weightcast::cli
