#pragma once

// Declares and parses the command line, and records its syntax for completion and suggestions.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/syntax.h"
#include "commands/fields.h"

namespace CLI {
class App;
}  // namespace CLI

namespace weightcast::cli {

/// Declares one command's arguments. CLI11 stays behind it, because it is slow to compile.
class Parser final : public Fields {
 public:
  /// Declares the arguments of the last command in `syntax`.
  Parser(CLI::App& app, Syntax& syntax) : app_(app), syntax_(syntax), command_(syntax.back()) {}

  /// Adds a command. A name such as "lora convert" puts it in the group "lora".
  Parser subcommand(const std::string& name, const std::string& summary);

  /// The syntax of the whole program, not only of this command.
  const Syntax& syntax() const { return syntax_; }

  void examples(const Words& lines);

  void argument(const std::string& name, const std::string& help, std::string& value);
  void argument(const std::string& name, const std::string& help, const Words& choices,
                std::string& value);
  void optional_argument(const std::string& name, const std::string& help, std::string& value);
  void arguments(const std::string& name, const std::string& help, Words& values);

  void count(const Name& name, const std::string& help, unsigned most, unsigned& value);

  void group(const std::string& heading) override;
  void flag(const Name& name, const std::string& help, bool& value) override;
  void text(const Name& name, const std::string& help, const Words& choices,
            const Take<std::string>& take) override;
  void path(const Name& name, const std::string& help, std::filesystem::path& value) override;
  void number(const Name& name, const std::string& help, const Take<double>& take) override;
  void whole_number(const Name& name, const std::string& help,
                    const Take<std::uint64_t>& take) override;
  void size(const Name& name, const std::string& help, std::uint64_t& value) override;
  void token(const Name& name, const std::string& help, HubOptions& hub) override;
  void texts(const Name& name, const std::string& help, const Take<std::string>& take) override;
  void pairs(const Name& name, const std::string& help, const Words& choices, Split split,
             const Take<Pair>& take) override;
  void metadata(const Name& name, const std::string& help, Metadata& values) override;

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
