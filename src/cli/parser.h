#pragma once

// Declares and parses the command line, and records its syntax for completion and suggestions.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/syntax.h"
#include "commands/fields.h"

namespace CLI {
class App;
}  // namespace CLI

namespace weightcast::cli {

struct Parsed {
  /// Null if the line asked for help or the version, or named only a group of commands.
  const CommandSyntax* command = nullptr;
  bool is_incomplete = false;
};

/// CLI11 stays behind this class, because it is slow to compile.
class Parser {
 public:
  /// `examples` are those of the program's own --help.
  explicit Parser(const Words& examples);
  ~Parser();

  /// Adds a command. A name such as "lora convert" puts it in the group "lora".
  void add(const std::string& name, const std::string& summary, const commands::Fields& fields);

  /// Gives the fields of the line's command their values. Throws `UsageError`.
  Parsed parse(std::span<const char* const> line);

  const Syntax& syntax() const { return syntax_; }

 private:
  Syntax syntax_;
  std::unique_ptr<CLI::App> program_;
};

/// A copy of the program's arguments. The value of --token is overwritten in the originals, because
/// other users can read those in the list of processes.
class CommandLine {
 public:
  explicit CommandLine(std::span<char*> arguments);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  std::span<const char* const> words() const { return pointers_; }

 private:
  Words copies_;
  std::vector<const char*> pointers_;
};

}  // namespace weightcast::cli
