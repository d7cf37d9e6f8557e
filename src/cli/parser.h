#pragma once

// Declares and parses the command line, and records its syntax for completion and suggestions.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/syntax.h"

namespace CLI {
class App;
}  // namespace CLI

namespace weightcast::cli {

/// Declares one command's arguments. CLI11 stays behind it, because it is slow to compile.
class Parser {
 public:
  using Take = std::function<void(const std::string&)>;

  /// Declares the arguments of the last command in `syntax`.
  Parser(CLI::App& app, Syntax& syntax) : app_(app), syntax_(syntax), command_(syntax.back()) {}

  /// Adds a command. A name such as "lora convert" puts it in the group "lora".
  Parser subcommand(const std::string& name, const std::string& summary);

  /// The syntax of the whole program, not only of this command.
  const Syntax& syntax() const { return syntax_; }

  void examples(const Words& lines);
  /// The heading under which --help lists the options that follow.
  void group(const std::string& heading);

  void argument(const std::string& name, const std::string& help, std::string& value);
  void argument(const std::string& name, const std::string& help, const Words& choices,
                std::string& value);
  void optional_argument(const std::string& name, const std::string& help, std::string& value);
  void arguments(const std::string& name, const std::string& help, Words& values);

  void flag(const std::string& name, const std::string& help, bool& value);

  /// `usage` is the option's name, a space, and what --help calls its value. If that is MODEL,
  /// FILE, FOLDER or DIR, shells complete it as a path.
  void option(const std::string& usage, const std::string& help, const Take& take);
  void option(const std::string& usage, const std::string& help, std::string& value);
  /// --help lists the choices after `help`, unless they are many.
  void option(const std::string& usage, const std::string& help, const Words& choices,
              std::string& value);
  void number(const std::string& usage, const std::string& help,
              const std::function<void(double)>& take);
  void whole_number(const std::string& usage, const std::string& help,
                    const std::function<void(std::uint64_t)>& take);
  void count(const std::string& usage, const std::string& help, unsigned most, unsigned& value);

  /// These may be given many times, with one value each.
  void repeated(const std::string& usage, const std::string& help, const Take& take,
                const Words& choices = {});
  void repeated(const std::string& usage, const std::string& help, Words& values);

 private:
  CLI::App& app_;
  Syntax& syntax_;
  CommandSyntax& command_;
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

struct Parsed {
  /// Null if the line asked for help or the version, or named only a group of commands.
  const CommandSyntax* command = nullptr;
  bool is_incomplete = false;
};

/// Has `declare` describe the program into `syntax`, and then parses the line. Throws `UsageError`.
Parsed parse_line(std::span<const char* const> line, Syntax& syntax,
                  const std::function<void(Parser&)>& declare);

}  // namespace weightcast::cli
