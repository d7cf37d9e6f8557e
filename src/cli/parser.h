#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace CLI {
class App;
}  // namespace CLI

namespace weightcast::cli {

/// Declares one command's arguments. CLI11 stays behind it, because it is slow to compile.
class Parser {
 public:
  using Take = std::function<void(const std::string&)>;

  explicit Parser(CLI::App& app) : app_(app) {}

  /// "lora convert" goes in the group "lora". `on_chosen` runs once the line is parsed.
  Parser subcommand(const std::string& name, const std::string& summary,
                    std::function<void()> on_chosen);

  void examples(const std::vector<std::string>& lines);
  /// The heading under which --help lists the options that follow.
  void group(const std::string& heading);

  void argument(const std::string& name, const std::string& help, std::string& value);
  void optional_argument(const std::string& name, const std::string& help, std::string& value);
  void arguments(const std::string& name, const std::string& help,
                 std::vector<std::string>& values);

  void flag(const std::string& name, const std::string& help, bool& value);

  /// `usage` is the option's name, a space, and what --help calls its value.
  void option(const std::string& usage, const std::string& help, const Take& take);
  void option(const std::string& usage, const std::string& help, std::string& value);
  void number(const std::string& usage, const std::string& help,
              const std::function<void(double)>& take);
  void count(const std::string& usage, const std::string& help, unsigned most, unsigned& value);

  /// These may be given many times, with one value each.
  void repeated(const std::string& usage, const std::string& help, const Take& take);
  void repeated(const std::string& usage, const std::string& help,
                std::vector<std::string>& values);

 private:
  CLI::App& app_;
};

enum class Parsed : unsigned char { command, help_or_version, nothing };

/// Has `declare` describe the program, and then parses the line. Throws `UsageError`.
Parsed parse_line(std::span<const char* const> line, const std::function<void(Parser&)>& declare);

}  // namespace weightcast::cli
