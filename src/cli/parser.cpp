#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include "cli/suggestions.h"
#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "weightcast/weightcast.h"

namespace weightcast::cli {
namespace {

using commands::Field;
using commands::Given;

/// Splits "-q,--quiet" into its two names.
Words names_in(const std::string& names) {
  const std::size_t comma = names.find(',');
  if (comma == std::string::npos) return {names};
  return {names.substr(0, comma), names.substr(comma + 1)};
}

std::string help_with(const std::string& help, const Words& choices) {
  constexpr std::size_t most_listed = 8;
  return choices.empty() || choices.size() > most_listed
             ? help
             : fmt::format("{}: {}", help, fmt::join(choices, ", "));
}

CLI::Option* option_for(const Field& field, CLI::App& app) {
  std::string name = field.name.flag();
  std::erase_if(name, [](char c) { return c == '[' || c == ']'; });
  if (field.type == Field::Type::boolean) {
    return app.add_flag_function(name, [name, take = field.take](std::int64_t count) {
      take({name, Given::Type::boolean, count > 0 ? "true" : "false"});
    });
  }
  const auto take_text = [name, take = field.take](const std::string& text) {
    take({name, Given::Type::text, text});
  };
  if (!field.is_repeated) return app.add_option_function<std::string>(name, take_text);
  return app
      .add_option_function<Words>(
          name, [take_text](const Words& texts) { std::ranges::for_each(texts, take_text); })
      ->allow_extra_args(field.name.is_argument());
}

void declare(const Field& field, CLI::App& app, CommandSyntax& command) {
  const std::size_t space = field.name.usage.find(' ');
  const std::string value = space == std::string::npos ? "" : field.name.usage.substr(space + 1);
  CLI::Option& option = *option_for(field, app);
  option.description(help_with(field.help, field.choices));
  option.type_name(value)->required(field.name.is_required());
  if (!field.group.empty()) option.group(field.group);
  if (field.name.is_argument()) {
    command.choices = field.choices;
  } else {
    command.options.push_back({names_in(field.name.flag()), value, field.help, field.choices});
  }
}

std::string footer_with(const Words& examples) {
  return fmt::format("Examples:\n  weightcast {}\n", fmt::join(examples, "\n  weightcast "));
}

/// The arguments in reverse order, as CLI11 wants them. A bare --clamp gets its value here, because
/// CLI11 would take a file name that follows it for the limit.
Words prepare(std::span<const char* const> line) {
  const bool asks_for_help = line.size() > 1 && std::string_view(line[1]) == "help";
  Words reversed;
  if (asks_for_help) reversed.emplace_back("--help");
  for (std::size_t i = line.size(); i-- > (asks_for_help ? 2 : 1);) {
    const bool is_bare = std::string_view(line[i]) == "--clamp" &&
                         (reversed.empty() || !commands::parse_number(reversed.back()));
    reversed.emplace_back(is_bare ? "--clamp=inf" : line[i]);
  }
  return reversed;
}

/// The innermost command on the line.
const CommandSyntax& chosen_in(const CLI::App& program, const Syntax& syntax) {
  Words words;
  for (const CLI::App* app = &program; !app->get_subcommands().empty();) {
    app = app->get_subcommands().front();
    words.push_back(app->get_name());
  }
  return *std::ranges::find(syntax, fmt::to_string(fmt::join(words, " ")), &CommandSyntax::name);
}

bool is_a_group(const CommandSyntax& command, const Syntax& syntax) {
  return std::ranges::any_of(syntax,
                             [&](const CommandSyntax& each) { return each.is_in(command); });
}

/// The message for a line that does not parse. An unknown word is reported in preference to CLI11's
/// error, since it is usually the cause.
std::string complaint(const CLI::App& program, const Syntax& syntax, const CLI::ParseError& error) {
  const CommandSyntax& command = chosen_in(program, syntax);
  const std::string title = command.name.empty() ? "weightcast" : "weightcast " + command.name;
  const auto advise = [&](const std::string& problem, const std::string& advice) {
    return fmt::format("{}; {}", problem, advice.empty() ? "see " + title + " --help" : advice);
  };
  const Words before = program.remaining();
  Words strays = program.remaining(true);
  std::erase(strays, "--");
  for (const std::string& stray : strays) {
    const std::string name = stray.substr(0, stray.find('='));
    if (stray.starts_with('-')) {
      const bool is_early = std::ranges::count(before, stray) > 0;
      return advise(
          fmt::format("{} has no option {}", is_early ? "weightcast" : title, quote(name)),
          advice_on_option(name, is_early ? syntax.front() : command, syntax));
    }
    if (is_a_group(command, syntax)) {
      return advise(fmt::format("{} has no command {}", title, quote(stray)),
                    advice_on_command(stray, command, syntax));
    }
  }
  if (strays.empty()) return advise(printable(error.what()), "");
  return advise(fmt::format("{} is one argument too many", quote(strays.front())),
                "put quotes around a glob, or a name with spaces");
}

}  // namespace

Parser::Parser(const Words& examples)
    : syntax_{{"", "Opens model weights safely, and converts and quantizes them in one pass."}},
      program_(std::make_unique<CLI::App>(syntax_.front().summary, "weightcast")) {
  std::vector<OptionSyntax>& options = syntax_.front().options;
  program_->set_help_flag("-h,--help", options.front().help);
  options.push_back({{"--version"}, "", "Print the version and the instruction set in use"});
  program_->set_version_flag(
      "--version", [] { return fmt::format("weightcast {} ({})", version(), instruction_set()); },
      options.back().help);
  program_->require_subcommand(0, 1)->footer(footer_with(examples));
}

Parser::~Parser() = default;

void Parser::add(const std::string& name, const std::string& summary,
                 const commands::Fields& fields) {
  const std::size_t space = name.find(' ');
  CLI::App& parent =
      space == std::string::npos ? *program_ : *program_->get_subcommand(name.substr(0, space));
  CLI::App& app = *parent.add_subcommand(name.substr(space + 1), summary);
  app.require_subcommand(0, 1)->footer(footer_with(fields.examples));
  syntax_.push_back({name, summary});
  for (const Field& field : fields.rows) {
    if (field.reach != Field::Reach::keys) declare(field, app, syntax_.back());
  }
}

Parsed Parser::parse(std::span<const char* const> line) {
  try {
    program_->parse(prepare(line));
  } catch (const CLI::Success& request) {
    program_->exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw UsageError(complaint(*program_, syntax_, error));
  }
  const CommandSyntax& command = chosen_in(*program_, syntax_);
  if (!is_a_group(command, syntax_)) return {&command};
  std::cerr << program_->help();
  return {.is_incomplete = true};
}

CommandLine::CommandLine(std::span<char*> arguments) : copies_(arguments.begin(), arguments.end()) {
  constexpr std::string_view joined = "--token=";
  for (std::size_t i = 0; i < copies_.size(); ++i) {
    pointers_.push_back(copies_[i].c_str());
    const std::span original(arguments[i], copies_[i].size());
    if (i > 0 && copies_[i - 1] == "--token") {
      std::ranges::fill(original, '*');
    } else if (copies_[i].starts_with(joined)) {
      std::ranges::fill(original.subspan(joined.size()), '*');
    }
  }
}

}  // namespace weightcast::cli
