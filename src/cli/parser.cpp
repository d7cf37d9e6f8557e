#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include "cli/option_values.h"
#include "core/fail.h"
#include "weightcast/weightcast.h"

namespace weightcast::cli {
namespace {

template <typename T>
CLI::Option* add_option(CLI::App& app, const std::string& usage, const std::string& help,
                        const std::function<void(const T&)>& take) {
  const std::size_t space = usage.find(' ');
  return app.add_option_function<T>(usage.substr(0, space), take, help)
      ->type_name(usage.substr(space + 1));
}

/// In the reverse order that CLI11 wants. A bare --clamp gets its value here, because CLI11 would
/// take a file name that follows it for the limit.
std::vector<std::string> prepare(std::span<const char* const> line) {
  std::vector<std::string> reversed;
  for (std::size_t i = line.size(); i-- > 1;) {
    const bool is_bare = std::string_view(line[i]) == "--clamp" &&
                         (reversed.empty() || !parse_number(reversed.back()));
    reversed.emplace_back(is_bare ? "--clamp=inf" : line[i]);
  }
  return reversed;
}

/// The innermost command on the line, and the words that lead to it.
std::pair<const CLI::App*, std::string> chosen_in(const CLI::App& program) {
  const CLI::App* app = &program;
  std::string words = program.get_name();
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    words += " " + app->get_name();
  }
  return {app, words};
}

}  // namespace

Parser Parser::subcommand(const std::string& name, const std::string& summary,
                          std::function<void()> on_chosen) {
  const std::size_t space = name.find(' ');
  CLI::App& parent =
      space == std::string::npos ? app_ : *app_.get_subcommand(name.substr(0, space));
  CLI::App& command = *parent.add_subcommand(name.substr(space + 1), summary);
  command.require_subcommand(0, 1)->callback(std::move(on_chosen));
  return Parser(command);
}

void Parser::examples(const std::vector<std::string>& lines) {
  app_.footer(fmt::format("Example{}:\n  weightcast {}", lines.size() > 1 ? "s" : "",
                          fmt::join(lines, "\n  weightcast ")));
}

void Parser::group(const std::string& heading) { app_.option_defaults()->group(heading); }

void Parser::argument(const std::string& name, const std::string& help, std::string& value) {
  app_.add_option(name, value, help)->required()->type_name("");
}

void Parser::optional_argument(const std::string& name, const std::string& help,
                               std::string& value) {
  app_.add_option(name, value, help)->type_name("");
}

void Parser::arguments(const std::string& name, const std::string& help,
                       std::vector<std::string>& values) {
  app_.add_option(name, values, help)->required()->type_name("");
}

void Parser::flag(const std::string& name, const std::string& help, bool& value) {
  app_.add_flag(name, value, help);
}

void Parser::option(const std::string& usage, const std::string& help, const Take& take) {
  add_option(app_, usage, help, take);
}

void Parser::option(const std::string& usage, const std::string& help, std::string& value) {
  option(usage, help, [&value](const std::string& text) { value = text; });
}

void Parser::number(const std::string& usage, const std::string& help,
                    const std::function<void(double)>& take) {
  add_option<double>(app_, usage, help, take);
}

void Parser::count(const std::string& usage, const std::string& help, unsigned most,
                   unsigned& value) {
  add_option<unsigned>(app_, usage, help, [&value](unsigned given) {
    value = given;
  })->check(CLI::Range(1U, most).description(""));
}

void Parser::repeated(const std::string& usage, const std::string& help, const Take& take) {
  add_option<std::vector<std::string>>(app_, usage, help, [take](const auto& texts) {
    std::ranges::for_each(texts, take);
  })->allow_extra_args(false);
}

void Parser::repeated(const std::string& usage, const std::string& help,
                      std::vector<std::string>& values) {
  repeated(usage, help, [&values](const std::string& text) { values.push_back(text); });
}

Parsed parse_line(std::span<const char* const> line, const std::function<void(Parser&)>& declare) {
  CLI::App program("Opens model weights safely, and converts and quantizes them in one pass.",
                   "weightcast");
  program.set_version_flag(
      "--version", [] { return fmt::format("weightcast {} ({})", version(), instruction_set()); });
  program.require_subcommand(0, 1);
  Parser parser(program);
  declare(parser);
  try {
    program.parse(prepare(line));
  } catch (const CLI::Success& request) {
    program.exit(request);
    return Parsed::help_or_version;
  } catch (const CLI::ParseError& error) {
    fail<UsageError>("{}; see {} --help", error.what(), chosen_in(program).second);
  }
  const bool is_a_group = !chosen_in(program).first->get_subcommands({}).empty();
  if (is_a_group) std::cerr << program.help();
  return is_a_group ? Parsed::nothing : Parsed::command;
}

}  // namespace weightcast::cli
